"""The JSON routes. None of them calls a model, and only labelling changes anything."""

import asyncio
from functools import partial
from io import BytesIO
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Raw, Struct

from evalq.runner.pdfs import page_count, page_picture
from evalq.runner.report import filters
from evalq.runner.report.shown import about_run
from evalq.runner.runs.results.draws import with_repeats_found
from evalq.runner.runs.results.labels import load_draw, save_draw
from evalq.runner.runs.snapshot import StoredRun
from evalq.runner.runs.state.status import read_status
from evalq.runner.usecases.labels import MOST_DRAWN, draw_sample, put_label
from evalq.runner.usecases.listener import Listener
from evalq.runner.web import queries
from evalq.runner.web.library import Shelf
from evalq.runner.web.off_loop import off_loop, with_run
from evalq.runner.web.responses import as_json
from evalq.runner.web.site import Site, page_number
from evalq.workers.store.cache import get_blobs
from evalq.workers.store.connection import Store

T = TypeVar("T")

_NUMBER = r"{number:[0-9]{1,15}}"
_PAGE_PIXELS = 1400  # On the longer side of a PDF's page.


class _NewLabel(Struct, forbid_unknown_fields=True):
    label: Annotated[float, Meta(ge=0, le=1)] | None
    drawn: bool = False


class _NewDraw(Struct, forbid_unknown_fields=True):
    size: Annotated[int, Meta(ge=1, le=MOST_DRAWN)]


class JsonApi:
    def __init__(self, site: Site) -> None:
        self._site = site

    def routes(self) -> list[web.RouteDef]:
        run = "/api/runs/{run}"
        return [
            web.get("/api/runs", self.runs),
            web.get("/api/compare", self.compare),
            web.get("/runs/{run}/status", self.status),
            web.get(f"{run}/status", self.status),
            web.get(run, self.run),
            web.get(run + "/{view:readings|grid}", self.readings),
            web.get(f"{run}/readings/{_NUMBER}", self.reading),
            web.put(f"{run}/readings/{_NUMBER}/label", self.label),
            web.get(run + "/images/{digest}", self.image),
            web.get(f"{run}/sample", self.sample),
            web.post(f"{run}/sample", self.draw),
            web.get(f"{run}/sample/{_NUMBER}", self.drawn_reading),
        ]

    async def runs(self, request: web.Request) -> web.Response:
        return as_json(await self._site.list_runs(request))

    async def status(self, request: web.Request) -> web.Response:
        return as_json(await read_status(self._site.store, await self._site.run_of(request)))

    async def compare(self, request: web.Request) -> web.Response:
        return as_json(await self._site.compared(request))

    async def run(self, request: web.Request) -> web.Response:
        shelf = await self._shelf(request)
        standings, pick = shelf.board
        if request.query.get("wait") == "0":  # The viewer is asking, and opens a reading next.
            self._site.library.formatter.start()
        more = {
            "leaderboard": standings,
            "pick": pick,
            "simulated_models": shelf.stored.run.simulated_models,
            "can_label": self._site.doorkeeper.has_token(request),
        } | shelf.freshness
        options = await asyncio.to_thread(queries.options, shelf.index)
        return as_json(about_run(shelf.stored, standings) | options | more)

    async def readings(self, request: web.Request) -> web.Response:
        asked, page = _filters(request), page_number(request)
        shelf, grid = await self._shelf(request), request.match_info["view"] == "grid"
        blind, freshness = [r.label for r in shelf.board.standings if r.blind], shelf.freshness
        found = await asyncio.to_thread(
            queries.find, shelf.index, shelf.stored, blind, asked, page, grid
        )
        return as_json(found | freshness)

    async def reading(self, request: web.Request) -> web.Response:
        shelf, number = await self._shelf(request), int(request.match_info["number"])
        freshness = shelf.freshness
        if found := await asyncio.to_thread(queries.item_of, shelf.index, shelf.stored, number):
            item, readings = found
            named = request.query.get("formatted", "").split(",")
            wanted = [each for each in readings if str(each) in named]
            done = await self._site.library.formatter.format([readings[each] for each in wanted])
            readings.update(zip(wanted, done, strict=True))
            shown = {"item": item, "readings": list(map(Raw, readings.values()))}
            return as_json(shown | freshness)
        raise web.HTTPNotFound(text=f"{shelf.stored.name} has no reading {number}.")

    async def image(self, request: web.Request) -> web.Response:
        shelf, digest = await self._shelf(request), request.match_info["digest"]
        if media_type := await asyncio.to_thread(queries.media_type, shelf.index, digest):
            data = (await get_blobs(self._site.store, [digest]))[digest]
            if media_type == "application/pdf" and "page" in request.query:
                picture = await off_loop(_page_of, data, page_number(request))
                if picture is None:
                    raise web.HTTPNotFound(text="The PDF has no such page.")
                data, media_type = picture, "image/webp"
            # An imported run may give any media type, so the browser must never run the file.
            headers = {
                "Content-Security-Policy": "sandbox",
                "Cache-Control": "private, max-age=86400",
            }
            return web.Response(body=data, content_type=media_type, headers=headers)
        raise web.HTTPNotFound(text=f"{shelf.stored.name} has no such image.")

    async def sample(self, request: web.Request) -> web.Response:
        shelf = await self._shelf(request)
        draw, freshness = await load_draw(self._site.store, shelf.stored.name), shelf.freshness
        if draw and not (draw.repeated or shelf.stored.snapshot.scoped_labels):
            # evalq 0.2 listed a reply once for each model that gave it.
            settings, name = self._site.settings, shelf.stored.name
            draw = found = await off_loop(with_run, with_repeats_found, settings, name, draw)
            await save_draw(self._site.store, name, found)
        numbers = draw.offered if draw else []
        labels = await asyncio.to_thread(queries.labels_of, shelf.index, numbers)
        readings = [{"number": number, "label": labels.get(number)} for number in numbers]
        return as_json({"size": draw.size if draw else 0, "readings": readings} | freshness)

    async def drawn_reading(self, request: web.Request) -> web.Response:
        shelf, number = await self._shelf(request), int(request.match_info["number"])
        if found := await asyncio.to_thread(
            queries.for_labelling, shelf.index, shelf.stored, number
        ):
            (reading,) = await self._site.library.formatter.format([found[1]])
            return as_json({"item": found[0], "reading": Raw(reading)})
        raise web.HTTPNotFound(text=f"{shelf.stored.name} has no reading {number}.")

    async def draw(self, request: web.Request) -> web.Response:
        run, new = await self._site.run_of(request), await _body(request, _NewDraw)
        drawn = await off_loop(with_run, _draw, self._site.settings, run.name, new.size)
        self._site.library.hurry(run)
        return as_json(drawn)

    async def label(self, request: web.Request) -> web.Response:
        run, new = await self._site.run_of(request), await _body(request, _NewLabel)
        number = int(request.match_info["number"])
        put = partial(put_label, drawn=new.drawn)
        await off_loop(with_run, put, self._site.settings, run.name, number, new.label)
        self._site.library.hurry(run)
        return as_json({"number": number, "label": new.label})

    async def _shelf(self, request: web.Request) -> Shelf:
        run = await self._site.run_of(request)
        return await self._site.library.shelf(run, wait=request.query.get("wait") != "0")


def _filters(request: web.Request) -> dict[str, str]:
    asked = {k: v for k, v in request.query.items() if v and k not in ("page", "wait")}
    try:
        return filters.checked(asked)
    except ValueError as error:
        raise web.HTTPBadRequest(text=str(error)) from error


async def _body(request: web.Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise web.HTTPBadRequest(text=f"{error}. Correct the request's JSON.") from error


async def _page_of(pdf: bytes, page: int) -> bytes | None:
    if page > page_count(pdf):
        return None
    packed = BytesIO()
    page_picture(pdf, _PAGE_PIXELS, page - 1).save(packed, "WEBP", quality=85, method=0)
    return packed.getvalue()


async def _draw(store: Store, stored: StoredRun, size: int) -> dict[str, object]:
    warnings: list[str] = []

    class Collector(Listener):
        def warn(self, text: str) -> None:
            warnings.append(text)

    draw = await draw_sample(store, stored, size, Collector())
    return {"size": draw.size, "drawn": len(draw.readings), "warnings": warnings}
