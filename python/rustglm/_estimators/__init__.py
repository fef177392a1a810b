"""The batch estimators and `glm_path`."""
