"""Self-contained pages from the templates beside this file."""

import base64
import io
from collections.abc import Callable
from typing import Any

import jinja2
from PIL import Image

from imagerec.errors import counted
from imagerec.report.text import printable
from imagerec.runtime.backend import Array


def render(template: str, thumbnail: Callable[[str, bool], Array | None], **context: Any) -> str:
    def thumbnail_uri(path: str, is_detailed: bool) -> str | None:
        if (pixels := thumbnail(path, is_detailed)) is None:
            return None
        format = "png" if pixels.size <= 3 * 48 * 48 else "jpeg"  # JPEG would smear tiny images.
        Image.fromarray(pixels).save(encoded := io.BytesIO(), format, quality=80)
        return _data_uri(encoded.getvalue(), format)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("imagerec.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "percent": lambda share: f"{share:.1%}",
        "count": lambda number: f"{number:,}",
        "svg": lambda figure: _data_uri(figure, "svg+xml"),
    }
    environment.globals |= {"thumbnail": thumbnail_uri, "counted": counted}
    return environment.get_template(f"{template}.html").render(context)


def _data_uri(content: bytes, format: str) -> str:
    return f"data:image/{format};base64,{base64.b64encode(content).decode()}"
