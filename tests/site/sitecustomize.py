"""Run by every Python process that the tests start. Most of their time goes to imports.

Collecting garbage while torch and Ray load, and again at exit, is a quarter of that.
"""

import atexit
import gc

gc.set_threshold(200_000, 50, 1000)
atexit.register(gc.freeze)
