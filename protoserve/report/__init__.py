"""Pictures and pages. Every picture is written once, in `static/protoserve.js`."""

from protoserve.report.pages import model_page, notebook_table, report_page
from protoserve.report.svg import explanation_svg, model_svg

__all__ = ["explanation_svg", "model_page", "model_svg", "notebook_table", "report_page"]
