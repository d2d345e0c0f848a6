"""Labels from people: the page, its API, studies and rankings."""
