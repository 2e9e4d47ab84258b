from seconds import seconds


def test_parts_are_added():
    assert seconds("1m30s") == 90
