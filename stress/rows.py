"""Decodes damaged rows and blobs, behind their checksums. Only a `StoreError` may come out, and soon."""

import random
import sys
import time
import warnings

from grapharc._core import follow_references
from grapharc.checkpoint import StoreError
from grapharc.checkpoint._values.classes import Classes
from grapharc.checkpoint._values.codec import Blobs, Codec
from stress.options import seeded_parser
from tests.support.stored_values import SAMPLES

_SLOW_SECONDS = 2.0
# Markers of large containers, of references and of typed values.
_TOKENS = [b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff", b"\xcf" + b"\xff" * 8]
_TOKENS += [b"\xd3\x7f" + b"\xff" * 7, b"\x91" * 500, b"\xc0", b"\xc1", b"\x90", b"\x80", b"\xa0"]


def _damaged(data: bytes, blobs: Blobs, chance: random.Random) -> bytes:
    start = chance.randrange(len(data) + 1)
    reference = bytes([0xD8, chance.choice([1, 2])]) + chance.choice([bytes(16), *blobs])
    inserts = [b"", chance.randbytes(1), chance.choice(_TOKENS), reference]
    inserts += [
        b"\x92\xd4\x03" + bytes([chance.randrange(100)]),
        data[chance.randrange(len(data) + 1) :][:40],
    ]
    insert = chance.choice(inserts)
    return (
        data[:start] + insert + data[start + chance.choice([0, 1, 1, len(insert), len(insert), 18, 9999]) :]
    )


def search(seed: int, count: int) -> tuple[list[str], int]:
    """The faults, and how many rows were refused."""
    codec, faults, refused = Codec(bytes(32), Classes(), None), [], 0
    encoded = []
    for value in SAMPLES.values():
        blobs: Blobs = {}
        encoded.append((codec.open_row(codec.encode([], ["value"], [value], blobs, None)), blobs))
    for number in range(seed, seed + count):
        chance = random.Random(number)
        row, blobs = chance.choice(encoded)
        pieces = {b"": row, **blobs}
        for name in chance.choices(list(pieces), k=chance.choice([1, 1, 2, 4])):
            pieces[name] = _damaged(pieces[name], blobs, chance)
        began = time.process_time()
        try:
            row = pieces.pop(b"")
            (codec if number % 4 else codec.without_classes()).decode(row, pieces)
            follow_references([row], pieces, {}) if number % 2 else None
        except (StoreError, ValueError) as error:
            refused += 1
            if not isinstance(error, StoreError) and "encoding" not in str(error):
                faults.append(f"seed {number}: {error!r}")
        except BaseException as error:
            faults.append(f"seed {number}: {error!r}")
        if time.process_time() - began > _SLOW_SECONDS:
            faults.append(f"seed {number}: too slow")
    return faults, refused


def main() -> int:
    args = seeded_parser(__doc__, 1_000_000, "damaged rows").parse_args()
    # A damaged field name looks like a field that its class has lost.
    warnings.simplefilter("ignore")
    faults, refused = search(args.seed, args.count)
    print(
        *faults,
        f"rows: {args.count} damaged, {refused} refused, from seed {args.seed}, {len(faults)} faults",
        sep="\n",
    )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
