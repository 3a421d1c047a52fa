"""The roster code: words that stand for a whole set of cards, so that everyone can compare them at one meeting.

Masks hide a site only from a coordinator who cannot invent its neighbours. So a site joins totals only with peers
whose cards it has pinned, or has seen in a roster whose code it compared.
"""

import hashlib
import re
from collections.abc import Collection

from wardgate_gate.errors import Refusal
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store

# 160 bits. Whoever draws up rosters could find two with one code in about 2^(bits/2) tries.
CODE_WORDS = 20
WORDS = """
acorn album almond amber anchor angel apple apron arrow atlas autumn bacon badger bamboo banana banjo
barrel basket beaver berry bicycle biscuit blanket bottle bracelet bridge broom bubble bucket buffalo butter cabin
cactus camel candle canoe canyon carpet carrot castle cedar cello chalk cherry chimney cinema circus cloud
clover cobra coconut coffee comet compass copper coral cotton crayon cricket crystal curtain daisy desert diamond
dolphin domino donkey dragon drum eagle elbow elephant engine envelope falcon feather ferry fiddle finger flag
flamingo flute forest fossil fountain fox galaxy garden garlic gecko ginger giraffe glacier glove gorilla granite
grape guitar hammer harbour harvest hazel hedgehog helmet heron honey horizon hotel igloo indigo insect island
ivory jacket jaguar jasmine jigsaw jungle jupiter kangaroo kayak kettle kitchen kiwi koala ladder lagoon lantern
laptop lavender lemon leopard library lily lion lizard lobster magnet mammoth mango maple marble meadow mirror
mitten monkey mosaic mountain muffin museum mushroom napkin nectar needle noodle nutmeg oasis ocean octopus olive
onion opera orange orchid ostrich otter oyster paddle palace panda paper parrot peacock peanut pebble pelican
pencil penguin pepper piano picnic pillow pirate planet pocket pony potato prism pumpkin puzzle pyramid quartz
queen quilt rabbit radio rainbow raisin raven ribbon river robot rocket ruby saffron sailor salmon sandal
saturn scarf scissors shadow shovel silver sparrow spider spinach sponge squirrel statue sugar summer sunset swan
table tango teapot temple tennis thunder ticket tiger toast tomato topaz tractor trumpet tulip tunnel turtle
umbrella unicorn valley vanilla velvet violin volcano waffle wagon walnut whale window wizard yacht yoghurt zebra
""".split()  # noqa: SIM905


def roster_code(fingerprints: Collection[str]) -> str:
    whole = "\n".join(["wardgate-roster/1", *sorted(set(fingerprints))])
    return " ".join(WORDS[byte] for byte in hashlib.sha256(whole.encode()).digest()[:CODE_WORDS])


def confirm_roster(store: Store, ledger: Ledger, fingerprints: Collection[str], code: str) -> None:
    """`code` is the one that everyone read out."""
    People(store).require("admin")
    expected = roster_code(fingerprints)
    if re.findall("[a-z]+", code.lower()) != expected.split():
        raise Refusal(
            "That is not this roster's code. Compare it again, word by word. If it still differs, the sites were not "
            "all given the same cards: do not go on, and tell the coordinator."
        )
    with store.transaction():
        if not is_confirmed(store, expected):
            store.put("roster", expected, " ".join(sorted(set(fingerprints))).encode())
            ledger.append("roster confirmed", code=expected, cards=len(set(fingerprints)))


def is_confirmed(store: Store, code: str) -> bool:
    return store.get("roster", code) is not None


def unconfirmed(store: Store, fingerprints: Collection[str]) -> set[str]:
    """Those that are neither in a confirmed roster nor pinned."""
    left = set(fingerprints)
    for code in store.keys("roster"):
        left -= set((store.get("roster", code) or b"").decode().split())
    return {fingerprint for fingerprint in left if store.get("fingerprint", fingerprint) is None}
