"""Renders the Jinja templates of test benches, data sheets, reports and scripts."""

from pathlib import Path
from typing import Any

import jinja2


def render_template(template_path: Path, **values: Any) -> str:
    """Render `template_path` with `values`. Undefined names are errors, and HTML is escaped."""
    return jinja2.Template(
        template_path.read_text(encoding="utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        autoescape=".html" in template_path.suffixes,
    ).render(**values)
