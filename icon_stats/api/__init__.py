"""One file for each public function: prepare, compute, wrap."""
