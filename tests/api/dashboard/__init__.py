"""A package, so that its modules share one service and one browser, which stop before the other tests start."""
