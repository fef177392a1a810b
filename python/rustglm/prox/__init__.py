"""Proximal operators."""

from ._balls import ProxL1Ball, ProxL2Ball

__all__ = ["ProxL1Ball", "ProxL2Ball"]
