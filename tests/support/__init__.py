"""What the tests drive the pipeline with. Few tests import the package's own modules."""
