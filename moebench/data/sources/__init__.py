"""Where rows come from: built-in sets, users' files and OpenML."""
