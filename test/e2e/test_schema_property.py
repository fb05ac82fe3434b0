"""The validator against Ajv, on schemas and instances that are generated from a seed."""

import json
import os
import random
import subprocess

import pytest

from host import CALLGATE, PATIENCE_S, ROOT

SEED = os.environ.get("CALLGATE_SEED", "callgate")
SCHEMAS, INSTANCES = 250, 24

NAMES = ["a", "b", "ab", "é"]
# Ajv computes in doubles, so these are all exact in binary.
NUMBERS = [-1, 0, 0.5, 1, 1.0, 1.5, 2, 3, 6, 2**40]
STRINGS = ["", "a", "ab", "a\n", "A1", "é", "🌿", "🌿🌿", "٣", "\u00a0", "a b"]
PATTERNS = ["^a", "a$", "^.$", r"\d", r"^\w+$", r"\s", r"\bb", r"^\p{L}*$", "[^a-z]", "^(?!a).{2}"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


class Generator(random.Random):
    def __init__(self, dialect):
        super().__init__(f"{SEED} {dialect}")
        self.dialect = dialect

    def some(self, choices, least=0):
        return self.sample(choices, self.randint(least, 3))

    def value(self, depth=2):
        kind = self.randrange(5 if depth else 3)
        if kind == 3:
            return [self.value(depth - 1) for _ in range(self.randrange(4))]
        if kind == 4:
            return {name: self.value(depth - 1) for name in self.some(NAMES)}
        return self.choice([[None, True, False], NUMBERS, STRINGS][kind])

    def assertions(self):
        count = self.randrange(4)
        sized = ("Length", "Items", "Properties")
        bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
        return [
            {"type": self.choice(TYPES)},
            {"type": self.some(TYPES, 1)},
            {"const": self.value(1)},
            {"enum": [self.value(1) for _ in range(6)]},
            {self.choice(bounds): self.choice(NUMBERS)},
            {"multipleOf": self.choice([0.5, 1.5, 2, 3])},
            {self.choice(("min", "max")) + self.choice(sized): count},
            {"pattern": self.choice(PATTERNS)},
            {"required": self.some(NAMES)},
            {"uniqueItems": True},
        ]

    def applicator(self, sub, shared):
        """One keyword, or a few that belong together. `sub` makes a subschema."""
        old, name = self.dialect == "draft-07", self.choice(NAMES)
        head, tail = ("prefixItems", "items")
        if self.dialect != "2020-12":
            head, tail = ("items", "additionalItems")
        makers = [
            lambda: {self.choice(("allOf", "anyOf", "oneOf")): [sub(), sub(), sub()][: count + 1]},
            # Not `not`, within which Ajv skips what follows a tuple that is longer than the array.
            lambda: {"oneOf": [sub(), True]},
            lambda: {"not": self.choice(self.assertions())},
            lambda: {"if": sub(), **{key: sub() for key in ("then", "else")[count // 2 :]}},
            lambda: {"properties": {key: sub() for key in self.some(NAMES)}},
            lambda: {"patternProperties": {self.choice(PATTERNS): sub()}},
            lambda: {"properties": {name: sub()}, "additionalProperties": sub()},
            lambda: {"propertyNames": sub()},
            lambda: {"dependencies" if old else "dependentRequired": {name: self.some(NAMES)}},
            lambda: {"dependencies" if old else "dependentSchemas": {name: sub()}},
            lambda: {"items": sub()},
            lambda: {head: [sub(), sub()], tail: sub()},
            lambda: {
                "contains": sub(),
                **({} if old else {"minContains": count, "maxContains": 2}),
            },
            lambda: {
                "allOf": [{"$ref": f"#/definitions/{self.randrange(shared)}"} if shared else {}]
            },
        ]
        count = self.randrange(3)
        return self.choice(makers)()

    def schema(self, depth, shared):
        """It may refer to the first `shared` definitions."""
        if self.random() < 0.1:
            return self.random() < 0.7
        schema = {}
        for _ in range(self.randint(1, 2)):
            if depth and self.random() < 0.7:
                schema |= self.applicator(lambda: self.schema(depth - 1, shared), shared)
            else:
                schema |= self.choice(self.assertions())
        return schema


def output_of(command, text):
    done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=PATIENCE_S)
    assert not done.stderr
    return done.stdout


@pytest.mark.parametrize("dialect", ["2020-12", "2019-09", "draft-07"])
def test_verdicts_are_those_of_ajv(tmp_path, dialect):
    generate = Generator(dialect)
    shared = {"definitions": {str(n): generate.schema(1, n) for n in range(4)}}
    schemas = [generate.schema(3, 4) for _ in range(SCHEMAS)]
    cases = [(schema, [generate.value() for _ in range(INSTANCES)]) for schema in schemas]

    for_ajv = [({**shared, "allOf": [schema]}, instances) for schema, instances in cases]
    ajv = ["node", ROOT / "test/clients/ajv_verdicts.mjs", dialect]
    theirs = [each for row in json.loads(output_of(ajv, json.dumps(for_ajv))) for each in row]

    # One process judges them all, each under the property that is its schema's number.
    path = tmp_path / "schema.json"
    path.write_text(json.dumps({**shared, "properties": dict(enumerate(schemas))}))
    pairs = [(n, instance) for n, (_, instances) in enumerate(cases) for instance in instances]
    lines = "".join(json.dumps({n: instance}) + "\n" for n, instance in pairs)
    ours = output_of([CALLGATE, "validate", "--dialect", dialect, path], lines).splitlines()

    for (n, instance), verdict, valid in zip(pairs, ours, theirs, strict=True):
        assert (verdict == "valid") == valid, json.dumps([verdict, instance, schemas[n], shared])
    assert 0.25 < sum(theirs) / len(theirs) < 0.85
