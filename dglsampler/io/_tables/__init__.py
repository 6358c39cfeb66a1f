"""Table import. Only `_options` and `_api` may be imported eagerly: the others load pyarrow."""
