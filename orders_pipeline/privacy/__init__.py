"""Keep people out of the pages that are stored: those who were erased, or by a setting everyone.

`erasures` is the record of who, and `filter` takes them out of a page.
"""
