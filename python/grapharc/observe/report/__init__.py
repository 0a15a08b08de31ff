"""One run as a self-contained HTML page."""

from grapharc.observe.report._page import render_report

__all__ = ["render_report"]
