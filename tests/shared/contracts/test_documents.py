# ruff: noqa: RUF012
import copy
import json
import pickle

import pytest
from pydantic import BaseModel, TypeAdapter

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.results.documents import ABSENT, Document


class Size(BaseModel):
    bytes: int


class Leaf(Document, extends=Size):
    name: str
    colour: str = "green"


class Tree(Document):
    first: Leaf | None
    leaves: list[Leaf]
    by_name: dict[str, Leaf] = ABSENT
    notes: list[str] = []


STORED = {"first": {"name": "a"}, "leaves": [{"name": "b", "later": {"x": 1}}]}


def test_nested_objects_get_their_types_and_defaults_and_keep_unknown_fields():
    tree = Tree.of(STORED, by_name={"c": {"name": "c", "colour": "red"}})
    assert {type(leaf) for leaf in (tree.first, tree.leaves[0], tree.by_name.c)} == {Leaf}
    assert (tree.first.colour, tree["by_name"]["c"].colour) == ("green", "red")
    assert tree.leaves[0].later.x == 1


def test_an_absent_field_is_neither_a_key_nor_an_attribute():
    for tree in (Tree(first=None, leaves=[]), Tree(first=None, leaves=[], by_name=ABSENT)):
        assert json.dumps(tree) == '{"first": null, "leaves": [], "notes": []}'
        assert not hasattr(tree, "by_name")


def test_documents_share_no_default():
    Tree.of(STORED).notes.append("mine")
    assert Tree.of(STORED).notes == []


@pytest.mark.parametrize(
    "clone",
    [
        copy.deepcopy,
        lambda tree: pickle.loads(pickle.dumps(tree)),
        lambda tree: Tree.of(wire.unpack(wire.pack(tree))),
    ],
)
def test_a_copy_is_equal_and_typed(clone):
    again = clone(Tree.of(STORED))
    assert again == Tree.of(STORED)
    assert type(again.leaves[0]) is Leaf


def test_the_schema_follows_the_annotations():
    schema = TypeAdapter(Tree).json_schema()
    assert schema["required"] == ["first", "leaves", "notes"]
    assert schema["properties"]["leaves"]["items"] == {"$ref": "#/$defs/Leaf"}
    assert list(schema["$defs"]["Leaf"]["properties"]) == ["bytes", "name", "colour"]
