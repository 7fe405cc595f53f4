"""From a function's markers to a graph, and from that to compiled Python."""
