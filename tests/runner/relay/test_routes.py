"""Properties of the pattern that reads a request's path."""

from hypothesis import given
from hypothesis import strategies as st

from evalq.runner.relay.routes import listed_model, route_of

PREFIXES = st.sampled_from(["", "/v1", "/v1/v1", "/v1beta", "/genai/v1beta", "/openapi/v1"])
NAMES = st.from_regex(r"[a-z0-9][a-z0-9/:@.=-]{0,20}[a-z0-9]", fullmatch=True)


@given(PREFIXES, NAMES, st.sampled_from(["generateContent", "streamGenerateContent"]))
def test_any_models_name_is_read_back_from_its_path(prefix, name, method):
    route = route_of(f"{prefix}/models/{name}:{method}")

    assert (route.protocol, route.model) == ("gemini", name)
    assert route.streams == (method == "streamGenerateContent")
    assert listed_model(f"{prefix}/models/{name}") == name


@given(PREFIXES, st.text())
def test_a_path_outside_the_served_ones_has_no_route(prefix, rest):
    path = f"{prefix}/files/{rest}"

    assert (route_of(path), listed_model(path)) == (None, None)
