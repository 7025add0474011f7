"""Writes a TensorFlow SavedModel with OpenNMT-tf's signature: tokens in, tokens out."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

from nmt.batching.batch import Batch
from nmt.config.schema import RunConfig
from nmt.decoding.graph_search import beam_search
from nmt.interop.tokenizer_files import write_tokenizers
from nmt.model.transformer import Transformer
from nmt.tokens.codec import SIDES, Codec


def write(model: Transformer, codec: Codec, folder: Path, config: RunConfig) -> None:
    module, source, params = tf.Module(), codec.source, config.params
    module.weights = list(model.weights.values())
    known = {token: index for index, token in enumerate(source.tokens())}
    module.ids = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(list(known), list(known.values())), source.unknown_id
    )

    def serve(tokens: tf.Tensor, length: tf.Tensor) -> dict[str, tf.Tensor]:
        """`tokens` is [sentences, source]. Each output begins with [sentences, hypotheses]."""
        ids = tf.RaggedTensor.from_tensor(module.ids.lookup(tokens), length)
        ids = _framed(ids, codec)
        real = tf.sequence_mask(tf.maximum(ids.row_lengths(), 1))
        padded = ids.to_tensor(source.end_id, shape=tf.shape(real))
        count = params.candidate_count(config.infer.n_best)
        found, lengths, scores = beam_search(model, padded, real, codec, params, count)
        texts = tf.gather(tf.constant(codec.target.tokens()), found)
        is_token, others = tf.sequence_mask(lengths, tf.shape(found)[2]), {}
        if params.replace_unknown_target or config.infer.with_alignments:
            is_own = tf.sequence_mask(length, tf.shape(tokens)[1])
            places = source_places(module.ids.lookup(tokens), is_own, codec)
            shares = _alignment(model, codec, padded, real, places, found)
            others["alignment"] = tf.where(is_token[..., None], shares, 0.0)
        if params.replace_unknown_target:
            # One more column, since a batch of empty sources has none to choose.
            choices = tf.pad(tokens, [[0, 0], [0, 1]])
            places = tf.argmax(tf.pad(shares, [[0, 0]] * 3 + [[0, 1]]), -1)
            is_unknown = found == codec.target.unknown_id
            texts = tf.where(is_unknown, tf.gather(choices, places, batch_dims=1), texts)
            others["ids"] = tf.where(is_token, found, 0)
        texts = tf.where(is_token, texts, "")
        return {"tokens": texts, "length": lengths, "log_probs": scores, **others}

    def score(source_ids: tf.Tensor, target_ids: tf.Tensor) -> dict[str, tf.Tensor]:
        """Both are framed, and padded with -1. The result is [sentences, target - 1]."""
        sides = (_side(tf.maximum(ids, 0), ids >= 0) for ids in (source_ids, target_ids[:, :-1]))
        labels = tf.maximum(target_ids[:, 1:], 0)
        batch = Batch(*next(sides), *next(sides), labels, None, None)  # type: ignore[call-arg]
        return {"log_probs": model.log_probs(batch)}

    inputs = (
        tf.TensorSpec([None, None], tf.string, "tokens"),
        tf.TensorSpec([None], tf.int32, "length"),
    )
    pair = (tf.TensorSpec([None, None], tf.int32, f"{side}_ids") for side in SIDES)
    signatures = {
        "serving_default": tf.function(serve, autograph=False).get_concrete_function(*inputs),
        "score": tf.function(score, autograph=False).get_concrete_function(*pair),
    }
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with plain_name(folder) as name:
            tf.saved_model.save(module, name, signatures)
    except tf.errors.OpError as error:  # its message ends in "FILE; the system's reason [Op:...]"
        raise OSError(error.message.split("; ")[-1].split("\n")[0].split(" [")[0]) from None
    (folder / "assets.extra").mkdir()
    write_tokenizers(folder / "assets.extra", codec, [], [])


def source_places(ids: tf.Tensor, is_own: tf.Tensor, codec: Codec) -> tf.Tensor:
    """`Codec.source_places` in the graph, [sentences, source]. Padding, not `is_own`, has -1."""
    is_tag = tf.reduce_any(ids[..., None] == tf.constant(sorted(codec.moved_tags), tf.int32), -1)
    texts, tags = (tf.cumsum(tf.cast(is_own & kind, tf.int32), 1) for kind in (~is_tag, is_tag))
    counts = tf.where(is_tag, texts[:, -1:] + len(codec.after_source) + tags, texts)
    return tf.where(is_own, len(codec.before_source) + counts - 1, -1)


def _alignment(
    model: Transformer,
    codec: Codec,
    ids: tf.Tensor,
    real: tf.Tensor,
    places: tf.Tensor,
    found: tf.Tensor,
) -> tf.Tensor:
    """[sentences, hypotheses, target, source], over the tokens that the caller gave."""
    sentences, count, longest = tf.unstack(tf.shape(found))
    opening = [codec.target.start_id, *codec.target_prefix]
    openings = tf.tile([opening], [sentences * count, 1])
    fed = tf.concat([openings, tf.reshape(found, [sentences * count, longest])], 1)
    source = _side(tf.repeat(ids, count, 0), tf.repeat(real, count, 0))
    batch = Batch(*source, *_side(fed, tf.ones_like(fed)), None, None, None)  # type: ignore[call-arg]
    shares = model.alignment(batch)[:, len(opening) - 1 : -1]
    shares = tf.reshape(shares, [sentences, count, longest, tf.shape(ids)[1]])
    shares = tf.gather(shares, tf.maximum(places, 0), axis=3, batch_dims=1)
    shares = tf.where(places[:, None, None] >= 0, shares, 0.0)
    return tf.math.divide_no_nan(shares, tf.reduce_sum(shares, -1, True))


def _side(ids: tf.Tensor, is_real: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """A batch's ids, positions and segments, each [sentences, length]."""
    positions = tf.broadcast_to(tf.range(tf.shape(ids)[1]), tf.shape(ids))
    return ids, positions, tf.cast(is_real, tf.int32)


def _framed(ids: tf.RaggedTensor, codec: Codec) -> tf.RaggedTensor:
    """`Codec.frame_source`, in the graph."""
    before, after = (
        tf.tile(tf.constant([frame], tf.int32), [ids.nrows(tf.int32), 1])
        for frame in (codec.before_source, codec.after_source)
    )
    if not codec.moved_tags:
        return tf.concat([before, ids, after], 1)
    is_tag = ids.with_values(tf.reduce_any(ids.values[:, None] == sorted(codec.moved_tags), 1))
    text, tags = (tf.ragged.boolean_mask(ids, mask) for mask in (~is_tag, is_tag))
    return tf.concat([before, text, after, tags], 1)


@contextmanager
def plain_name(folder: Path) -> Iterator[str]:
    """A temporary link to `folder`: TensorFlow reads `[1]`, `*`, `?` and `\\` as patterns."""
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, "model")
        link.symlink_to(folder.absolute())
        yield str(link)
