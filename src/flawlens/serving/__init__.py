"""The two HTTP servers: the inspection service, and the review page's server."""
