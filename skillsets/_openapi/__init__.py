"""The operations of a REST API as tools, from its OpenAPI or Swagger document."""

from skillsets._extras import needs_extra

with needs_extra("OpenAPI", "openapi"):
    from skillsets._openapi.skill import OpenAPI

__all__ = ["OpenAPI"]
