"""The units of TMX and of XLIFF 1.2 and 2, parsed incrementally."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator

from lxml import etree

from semdraft_tf.common.errors import InputError
from semdraft_tf.data.languages import find_language_indices, parse_language
from semdraft_tf.data.readers.translation_memory import Segment, Unit
from semdraft_tf.data.text import normalize_text, read_chunks
from semdraft_tf.data.text_encoding import Encoding, decode_chunks, get_file_encoding

MAX_UNIT_BYTES = 10_000_000

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These are empty, or contain the original document's markup. Any other inline tag contains text.
_CODE_TAGS = {"bpt", "ept", "ph", "it", "ut", "x", "bx", "ex", "sc", "ec", "cp"}
_ANNOTATION_TAGS = {"mrk", "sm", "em"}


def _get_local_name(element: etree._Element) -> str:
    return element.tag.rpartition("}")[2]


def _parse_elements(
    path: str, encoding: Encoding, root_name: str, *names: str
) -> Iterator[etree._Element]:
    """Yield each complete element with one of `names`, and then remove it from the tree."""
    chunks = read_chunks(path)
    if file_encoding := get_file_encoding(path, encoding):
        chunks = map(str.encode, decode_chunks(chunks, path, encoding))
    parser = etree.XMLPullParser(
        encoding="utf-8" if file_encoding else None,
        tag=[f"{{*}}{name}" for name in names],
        resolve_entities="internal",
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    pending_size = 0
    try:
        for chunk in chunks:
            parser.feed(chunk)
            pending_size += len(chunk)
            for _, element in parser.read_events():
                pending_size = 0
                yield element
                element.clear()
                # Some programs put each unit in its own <group>, so ancestors accumulate too.
                for child, parent in itertools.pairwise([element, *element.iterancestors()]):
                    while child.getprevious() is not None:
                        del parent[0]
            if pending_size > MAX_UNIT_BYTES:
                raise InputError(f"{path}: an entry is over the limit of {MAX_UNIT_BYTES:,} bytes")
        if (name := _get_local_name(parser.close())) != root_name:
            raise InputError(f"{path}: the root element is <{name}>, expected <{root_name}>")
    except etree.XMLSyntaxError as error:
        # A wrong encoding declaration causes a syntax error inside the declaration.
        advice = f". If it declares the wrong encoding, give --encoding {path}=NAME" * (
            (1, 1) < error.position < (1, 60) or "encoding" in error.msg
        )
        raise InputError(
            f"{path} is not well-formed XML: {normalize_text(error.msg)}{advice}"
        ) from None


def _parse_segment(root: etree._Element | None) -> Segment:
    if root is None or not len(root):
        return [] if root is None else [root.text or ""]
    parts: list[str | tuple] = []
    occurrences: Counter[tuple] = Counter()
    start_ids: dict[str | None, str | None] = {}

    def append_content(parent: etree._Element) -> None:
        parts.append(parent.text or "")
        for element in parent:
            name = _get_local_name(element)
            # In TMX, `x` links tags across languages, and `i` links <ept> to its <bpt>.
            tag_id = next(filter(None, map(element.get, ("x", "id", "startRef", "i"))), None)
            if name == "bpt":
                start_ids[element.get("i")] = tag_id
            elif name == "ept" and element.get("i"):
                tag_id = start_ids.get(element.get("i"), tag_id)
            key = name, tag_id or (element.text if name in _CODE_TAGS else None)
            occurrences[key] += 1
            tag = (*key, occurrences[key])
            if name in _ANNOTATION_TAGS:
                if element.get("mtype") != "x-sdl-deleted":  # a tracked deletion in Trados
                    append_content(element)
            elif name not in _CODE_TAGS and (element.text or len(element)):
                parts.append(tag)
                append_content(element)
                parts.append((*tag, "end"))
            else:
                parts.append(tag)
            parts.append(element.tail or "")

    append_content(root)
    return parts


def read_tmx_units(path: str, encoding: Encoding) -> Iterator[Unit]:
    header_language = ""
    for element in _parse_elements(path, encoding, "tmx", "header", "tu"):
        if _get_local_name(element) == "header":
            header_language = element.get("srclang", "")
            continue
        variants = list(element.iterchildren("{*}tuv"))
        tags = [variant.get(_XML_LANG) or variant.get("lang", "und") for variant in variants]
        source_index = _find_source_index(element.get("srclang", header_language), tuple(tags))
        if source_index:
            for items in (tags, variants):
                items.insert(0, items.pop(source_index))
        segments = [_parse_segment(next(x.iterchildren("{*}seg"), None)) for x in variants]
        yield Unit(tuple(tags), segments, is_directed=source_index is not None)


@functools.lru_cache(1024)
def _find_source_index(source_language: str, tags: tuple[str, ...]) -> int | None:
    return next(iter(find_language_indices(source_language, list(map(parse_language, tags)))), None)


def _get_skip_reason(element: etree._Element, target: etree._Element | None) -> str:
    """Return the `Unit.skip_reason` of an XLIFF 1.2 <trans-unit> or an XLIFF 2 <segment>."""
    flags = (x.get("translate") for x in (element, *element.iterancestors()))
    if target is None or next(filter(None, flags), "yes") == "no":
        return "untranslated"
    state = target.get("state") or element.get("state", "")
    if state in ("new", "needs-translation"):
        return "untranslated"
    is_suggestion = not state and target.get("state-qualifier") in ("fuzzy-match", "mt-suggestion")
    is_fuzzy = is_suggestion or state == "initial" or state.startswith("needs-")
    return "fuzzy" if is_fuzzy and (target.text or len(target)) else ""


def _pair_segment_markers(
    unit: etree._Element, target: etree._Element | None
) -> list[list[etree._Element | None]]:
    """Return the corresponding segments of an XLIFF 1.2 unit, or [] if it is not segmented."""
    source = next(unit.iterchildren("{*}seg-source"), None)
    if source is None or target is None:
        return []
    sources, targets = (
        {x.get("mid"): x for x in root.iter("{*}mrk") if x.get("mtype") == "seg"}
        for root in (source, target)
    )
    return [[marker, targets.get(mid)] for mid, marker in sources.items() if targets]


def read_xliff_units(path: str, encoding: Encoding) -> Iterator[Unit]:
    for element in _parse_elements(path, encoding, "xliff", "trans-unit", "unit"):
        if element.get("restype") == "x-gettext-domain-header":
            continue
        is_version_2 = _get_local_name(element) == "unit"
        scope = next(element.iterancestors("{*}xliff" if is_version_2 else "{*}file"), element)
        keys = ("srcLang", "trgLang") if is_version_2 else ("source-language", "target-language")
        for pair in element.iterchildren("{*}segment") if is_version_2 else [element]:
            children = [next(pair.iterchildren(name), None) for name in ("{*}source", "{*}target")]
            tags = tuple(
                scope.get(key) or ("" if child is None else child.get(_XML_LANG, ""))
                for key, child in zip(keys, children, strict=True)
            )
            skip_reason = _get_skip_reason(pair, children[1])
            for texts in _pair_segment_markers(pair, children[1]) or [children]:
                yield Unit(tags, list(map(_parse_segment, texts)), skip_reason=skip_reason)
