"""Checks a new run's images and PDFs against what each of its models can take."""

from collections.abc import Iterable
from dataclasses import replace

from evalq.providers.errors import InputError
from evalq.providers.model import Model
from evalq.providers.selection import Selection
from evalq.providers.tokens import image_problem, pdf_problem
from evalq.runner.runs.planning.draft import Draft


def without_pdf_refusers(selection: Selection, draft: Draft) -> Selection:
    """If the items have PDFs, leaves out each model that takes none and that only `all` chose."""
    if not any(image.is_pdf for image in draft.images):
        return selection
    models = selection.models
    unfit = [it.name for it in models if it.name in selection.optional and not it.quirks.takes_pdfs]
    return replace(
        selection,
        models=[model for model in models if model.name not in unfit] or models,
        left_out=selection.left_out | dict.fromkeys(unfit, "takes no PDFs"),
    )


def refuse_unfit_attachments(models: Iterable[Model], judge: Model | None, draft: Draft) -> None:
    def limits(model: Model) -> object:
        quirks = model.quirks
        return model.protocol, quirks.image_rule, quirks.takes_pdfs, quirks.most_pdf_pages

    for model in {limits(each): each for each in models}.values():
        _refuse(model, draft, "leave the model out with --except")
    if judge:
        _refuse(judge, draft, "name another --judge")


def _refuse(model: Model, draft: Draft, or_else: str) -> None:
    for shown, item in draft.attachments.items():
        pdfs = [each for each in shown if each.is_pdf]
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
