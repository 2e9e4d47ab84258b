"""Made-up worked answers of any length, so that no benchmark is tuned to one short reply."""

_SENTENCES = (
    "We first add the two amounts that the question gives, which makes {}.",
    "Each of the {} boxes holds the same number, so we divide.",
    "**Step {}.** Take away what was already used, and check the units.",
    "That leaves $x = {}$ for the remaining days of the week.",
)


def prose(chance, fewest, most):
    """A sentence has about 60 characters."""
    sentences = chance.choices(_SENTENCES, k=chance.randint(fewest, most))
    return " ".join(each.format(chance.randrange(999)) for each in sentences)


def reply(chance, answer, most_sentences=60):
    return f"{prose(chance, 2, most_sentences)}\n\nThe answer is {answer}."
