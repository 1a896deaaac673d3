"""Reviews of pods that claim GPUs: ordinary ones, and those with the costliest selectors, claims and constraints."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benches import generate
from benches.generate import Json, compact, random_hex
from benches.gpu_cluster import (
    ATTRIBUTES,
    DRIVER,
    GPUS_PER_NODE,
    MODELS,
    REPLICAS,
    TENANT,
    UUID,
    Gpus,
    ask,
    claim_template,
    exactly,
    first_available,
    gpu_template,
    of_product,
)
from benches.realistic_cluster import stored, workload

NO_MATCHING_NODE = "no-matching-node"
# The API server's limits.
MAX_SELECTOR_BYTES = 10 * 1024
MAX_SELECTORS = 32
MAX_REQUESTS = 32
MAX_ALTERNATIVES = 8
# Berth parses only what a review can pay for, so a shorter selector can cost it more than the longest.
PARSED_BYTES = 2 * 1024


class Case(NamedTuple):
    """A pod with one entry in `resourceClaims` for each of `claims`."""

    name: str
    claims: list[Json]
    # The one warning that would be true.
    rule: str = ""
    # Berth may give up on a costly object, and then need not warn.
    must_warn: bool = False


def ordinary_cases(gpus: Gpus) -> list[Case]:
    return [
        Case("one GPU", [of_product(MODELS[0].product)]),
        Case("a selector that matches nothing", [of_product("NVIDIA B200")], NO_MATCHING_NODE, must_warn=True),
        # It serves a Pod, but not all replicas of a Deployment.
        Case("a GPU by its UUID", [exactly(ask(f"{UUID} == '{gpus.last_uuid}'"))], "resource-rollout"),
    ]


def filled(size: int, term: Callable[[], str]) -> str:
    """As many terms as fit in so many bytes, all of which must hold."""
    expression = term()
    while len(longer := f"{expression}&&{term()}") <= size:
        expression = longer
    return expression


def long_selector(size: int) -> str:
    """True of every GPU. It differs from all others and reads the UUID, so that no cache helps."""
    return filled(size, lambda: f"{UUID}!='{random_hex(8)}'")


def loops(depth: int, turns: int, body: str) -> str:
    return "".join(f"{compact(list(range(turns)))}.all(v{level}," for level in range(depth)) + body + ")" * depth


def doubled_by_bind(times: int, body: str) -> str:
    return "cel.bind(s,'ab'," + "cel.bind(s,s+s," * times + body + ")" * (times + 1)


def costly_selectors() -> dict[str, str]:
    """Each is true of every GPU. Loops, doublings and the deepest nesting are the most that Kubernetes 1.34 takes."""
    return {
        "a selector of 10 KiB": long_selector(MAX_SELECTOR_BYTES),
        "a selector of 2 KiB": long_selector(PARSED_BYTES),
        "2 KiB of the shortest terms": filled(PARSED_BYTES, lambda: "1<2"),
        "a sum of 250 terms": "+".join(["1"] * 250) + ">0",
        "249 nested brackets": "(" * 249 + "true" + ")" * 249,
        "249 nested lists": "[" * 249 + "1" + "]" * 249 + ".size()==1",
        # Berth stops parsing a little deeper than this.
        "2 KiB of lists nested 20 deep": filled(PARSED_BYTES, lambda: "[" * 20 + "1" + "]" * 20 + "!=[]"),
        "3 nested loops of 47": loops(3, 47, "v0+v1+v2>=0"),
        "15 nested loops of 2": loops(15, 2, "true"),
        "doubling by map": "['ab']" + ".map(s,s+s)" * 21 + "[0].size()>0",
        "doubling by bind": doubled_by_bind(21, "s.size()>0"),
        "doubling by replace": "'a'" + ".replace('a','aa')" * 22 + ".size()>0",
        # Kubernetes 1.34 finds any `join` too costly. A release that estimates it better would take this.
        "doubling by join": "['ab']" + ".map(s,[s,s].join())" * 21 + "[0].size()>0",
        "a large pattern in a loop": loops(1, 500, f"!{UUID}.matches('(.?){{1000}}z')"),
        "small patterns in a loop": loops(2, 50, f"!{UUID}.matches('(.*)*(.*)*z')"),
        "a pattern on a long string": doubled_by_bind(14, "!s.matches('(a|b|ab)*(.?){50}z')"),
    }


def backtracking() -> Iterator[Case]:
    # Only two GPUs share a root, so every way but the last fails, and does so at the last request.
    roots = [{"matchAttribute": "resource.kubernetes.io/pcieRoot", "requests": ["gpu-0", "gpu-1", "gpu-7"]}]
    yield Case(
        "a constraint that fails last", [exactly(*[ask()] * GPUS_PER_NODE) | {"constraints": roots}], NO_MATCHING_NODE
    )
    ways = [[ask()] * MAX_ALTERNATIVES] * GPUS_PER_NODE
    yield Case("the same with alternatives", [first_available(ways) | {"constraints": roots}], NO_MATCHING_NODE)
    # The first request takes the GPU that the last one needs, and all orders of the others are tried before it lets go.
    asks = [ask()] * (GPUS_PER_NODE - 1) + [ask(f"{ATTRIBUTES}.index == 0")]
    models = [{"matchAttribute": f"{DRIVER}/productName"}] * 32
    yield Case("32 constraints and a late solution", [exactly(*asks) | {"constraints": models}])


def costly_cases() -> Iterator[Case]:
    for name, expression in costly_selectors().items():
        yield Case(name, [exactly(ask(expression))])
    # An object holds 1.5 MiB, which is room for four requests with the most and longest selectors.
    for size in (MAX_SELECTOR_BYTES, 200):
        asks = [ask(*(long_selector(size) for _ in range(MAX_SELECTORS))) for _ in range(4)]
        yield Case(f"128 selectors of {size} bytes", [exactly(*asks)])
    plain = [[ask()] * MAX_ALTERNATIVES] * MAX_REQUESTS
    selective = [[ask(long_selector(200)) for _ in asks] for asks in plain]
    yield Case("32 requests of 8 alternatives", [first_available(plain)], NO_MATCHING_NODE)
    yield Case("the same with selectors", [first_available(selective)], NO_MATCHING_NODE)
    yield from backtracking()
    yield Case("300 different claims", [exactly(ask(long_selector(200))) for _ in range(300)], NO_MATCHING_NODE)
    for count in (300, 2000, 20000):
        yield Case(f"{count} claims", [exactly(ask())] * count, NO_MATCHING_NODE)
    for count in (300, 1000):
        yield Case(f"{count} claims of 32 requests", [first_available(plain)] * count, NO_MATCHING_NODE)


def write_reviews(cases: Sequence[Case], folder: Path, templates: dict[int, Json]) -> dict[Path, Case]:
    """A Pod and a Deployment for each case. Adds to `templates`, where a claim that is repeated gets only one."""
    reviews = {}
    for case in cases:
        for devices in case.claims:
            if id(devices) not in templates:
                templates[id(devices)] = claim_template(f"t{len(templates)}", devices)
        template = gpu_template("new", [templates[id(devices)]["metadata"]["name"] for devices in case.claims])
        pod = stored("Pod", "new", TENANT, spec=template["spec"])
        for item in (pod, workload("Deployment", "new", TENANT, template, replicas=REPLICAS)):
            path = folder / f"{item['kind']}, {case.name}"
            path.write_text(compact(generate.review_of_creation(item)))
            reviews[path] = case
    return reviews
