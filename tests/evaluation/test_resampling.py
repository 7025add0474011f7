import tracemalloc

from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest

from nmt.corpus.pairs import Pair
from nmt.evaluation.comparing import System, compared
from nmt.evaluation.scorers import Judge


def test_several_blocks_give_sacrebleus_figures_in_little_memory():
    references = [f"a{n % 7} b{n % 11}" for n in range(600)]
    systems = [
        System(str(every), [line if n % every else "a1 b" for n, line in enumerate(references)])
        for every in (9, 10)
    ]
    pairs = [Pair("", line) for line in references]
    tracemalloc.start()
    _, ours = compared(systems, pairs, ["chrf", "placeholders"], Judge())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 600 * 1000  # the indices alone of all resamples
    signatures, columns = PairedTest(systems, {"": CHRF()}, [references], "bs")()
    theirs = columns["chrF2"][1]
    assert (ours["chrf"], ours["chrf_p"]) == (theirs.score, theirs.p_value)
    assert ours["chrf_interval"] == [theirs.mean - theirs.ci, theirs.mean + theirs.ci]
    assert ours["chrf_signature"] == str(signatures["chrF2"])
