"""Checks a new run's images and PDFs against what each of its models can take."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from evalq.providers.errors import InputError
from evalq.providers.kinds import kind_of
from evalq.providers.messages import Image
from evalq.providers.model import Model
from evalq.providers.selection import Selection
from evalq.providers.tokens import image_problem, pdf_problem
from evalq.runner.runs.planning.draft import Draft


def without_pdf_refusers(selection: Selection, draft: Draft) -> Selection:
    """Leaves out each model that only `all` chose, if the items have what it does not take."""
    models, images = selection.models, draft.images
    optional = (model for model in models if model.name in selection.optional)
    unfit = {it.name: f"takes no {kind}" for it in optional if (kind := _not_taken(it, images))}
    return replace(
        selection,
        models=[model for model in models if model.name not in unfit] or models,
        left_out=selection.left_out | unfit,
    )


def _not_taken(model: Model, shown: Sequence[Image]) -> str | None:
    """The kind of file among these that the model does not take at all, if there is one."""
    if not _sees(model) and not all(each.is_pdf for each in shown):
        return "images"
    takes_pdfs = _sees(model) and model.quirks.takes_pdfs
    return "PDFs" if not takes_pdfs and any(each.is_pdf for each in shown) else None


def _sees(model: Model) -> bool:
    return model.vision and any(map(kind_of(model).takes, ("messages", "item")))


def refuse_unfit_attachments(models: Iterable[Model], judge: Model | None, draft: Draft) -> None:
    def limits(model: Model) -> object:
        quirks = model.quirks
        pdfs = quirks.takes_pdfs, quirks.most_pdf_pages
        return model.protocol, quirks.image_rule, _sees(model), pdfs

    for model in {limits(each): each for each in models}.values():
        _refuse(model, draft, "leave the model out with --except")
    if judge:
        _refuse(judge, draft, "name another --judge")


def _refuse(model: Model, draft: Draft, or_else: str) -> None:
    for shown, item in draft.attachments.items():
        pdfs = [each for each in shown if each.is_pdf]
        if not _sees(model):
            raise InputError(
                f"Item {item} has {'a PDF' if pdfs else 'an image'}, and {model.name} would not "
                f"see it. Choose the items without one with --where, or {or_else}."
            )
        if pdfs and not model.quirks.takes_pdfs:
            raise InputError(
                f"Item {item} has a PDF, and {model.name} takes no PDFs. Give its pages as images, "
                f"or {or_else}. If the server does take PDFs, set quirks = {{ takes_pdfs = true }} "
                "on the model."
            )
        if pdfs and (problem := pdf_problem(model, pdfs)):
            raise InputError(
                f"Item {item}: {model.name} cannot take its {'PDFs' if pdfs[1:] else 'PDF'}: "
                f"{problem}. Send less, or {or_else}."
            )
        for image in shown:
            if not image.is_pdf and (problem := image_problem(model, image, len(shown))):
                raise InputError(
                    f"Item {item}: {model.name} cannot take its image: {problem.rstrip('.')}. "
                    f"Convert the image, or {or_else}."
                )
