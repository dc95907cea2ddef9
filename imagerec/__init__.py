"""Train an image classifier on a folder of images, with no deep-learning framework.

`__init__.pyi` lists the public names. Each is imported on first use, so that a command loads only
what it needs.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
