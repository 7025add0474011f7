import tracemalloc

import pytest
from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest

from nmt.corpus.pairs import Pair
from nmt.evaluation.comparing import System, compared
from nmt.evaluation.scorers import Judge


def test_many_lines_give_sacrebleus_figures_in_little_memory():
    references = [f"a{n % 7} b{n % 11}" for n in range(600)]
    systems = [
        System(str(every), [line if n % every else "a1 b" for n, line in enumerate(references)])
        for every in (9, 10)
    ]
    pairs = [Pair("%s", line) for line in references]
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


@pytest.mark.parametrize("scorer", ["bleu", "chrf", "chrf++", "ter"])
def test_each_metric_gives_sacrebleus_figures_on_odd_lines(scorer):
    references = ["(Hi) there, you!", "a", "", '"So" ... it\'s -5 %', "Ein Hund rennt, oder?"] * 4
    texts = ["(Hi there , you!!", "a long one", "x", "", "Ein  Hund,\trennt oder ?"] * 4
    systems = [System("a", texts), System("b", references[:7] + texts[7:]), System("c", [""] * 20)]
    pairs = [Pair("", line) for line in references]
    _, *records = compared(systems, pairs, [scorer], Judge())
    metrics = {"": Judge().sacrebleu(scorer, pairs)}
    signatures, columns = PairedTest(systems, metrics, [references], "bs")()
    ((name, signature),) = signatures.items()
    for ours, theirs in zip(records, columns[name][1:], strict=True):
        assert (ours[scorer], ours[f"{scorer}_p"]) == (theirs.score, theirs.p_value)
        assert ours[f"{scorer}_interval"][0] == max(theirs.mean - theirs.ci, 0)
        assert ours[f"{scorer}_signature"] == str(signature)
