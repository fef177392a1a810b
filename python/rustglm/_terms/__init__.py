"""From a frame and a formula to the blocks of X.

`formula` gives the terms, and `reading` evaluates their variables on some rows. `summaries`
describes those rows in a form that merges, and `learning` makes an `Encoding` of it. `blocks`
applies the encoding to any rows. `fitting` runs these steps for a frame in memory.
"""
