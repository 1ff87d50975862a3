"""The web page's files. They hold no data: the page asks the public API for all that it shows."""

from pathlib import Path

from aiohttp import web

FOLDER = Path(__file__).parent / "web"
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy to make trusted markup, the browser refuses innerHTML and its like.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_page(router: web.UrlDispatcher) -> None:
    """Serve it at `/`, and its files under `/static/`."""
    files = {
        path.relative_to(FOLDER).as_posix(): path
        for path in FOLDER.rglob("*")
        if path.suffix in MEDIA_TYPES
    }

    async def serve(request: web.Request) -> web.FileResponse:
        if not (path := files.get(request.match_info.get("file", "index.html"))):
            raise web.HTTPNotFound
        media_type = f"{MEDIA_TYPES[path.suffix]}; charset=utf-8"
        return web.FileResponse(path, headers=HEADERS | {"Content-Type": media_type})

    router.add_get("/", serve)
    router.add_get("/static/{file:.+}", serve)
