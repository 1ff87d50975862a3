"""How results are shown to people: as reports, plots, images and files.

`kinds.report_of` turns a result into a report. `plain_text`, `markup` and the web page render it.
"""
