"""The bundled backends that use only the public plugin API."""
