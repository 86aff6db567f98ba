"""What a text cell holds, and the field's usual names for variables and columns. Case and spaces do not count."""

import re
from collections.abc import Iterable, Sequence

_CLINICAL = ("not available", "not applicable", "not evaluated", "not reported", "unknown")
_CODED = {"'--", *(f"[{words}]" for words in (*_CLINICAL, "discrepancy", "pending"))}
"""As TCGA, cBioPortal and the GDC spell it."""
UNKNOWN = {
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "missing",
    "?",
    ".",
    "--",
    *_CLINICAL,
    *_CODED,
}
"""The words for a missing value, in lower case: in features, labels and annotations, whatever the file's format."""
EMPTY = {"none", "-", *UNKNOWN}
"""A gap among numbers. Among words, ``none`` and ``-`` are levels like ``mild`` and ``+``."""
UNCALCULATED = "#FORMULA!"
"""Stands for a workbook's formula that has no stored value."""
ERRORS = {"#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!", UNCALCULATED}
TRUTH = {"true": 1.0, "false": 0.0}
MINUS = "\N{MINUS SIGN}"
_DIGITS = r"\d+([.,]\d*)?|[.,]\d+|\d{1,3}([.,]\d{3})+([.,]\d*)?"
_NUMBER = re.compile(rf"[-+{MINUS}]?(({_DIGITS})(e[-+{MINUS}]?\d+)?|inf|infinity)", re.I | re.A)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d{{1,4}}[-./]\d\d?[-./]\d{{1,4}}|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
_DATE = re.compile(rf"({_DAY})([ T]\d\d?:\d\d.*)?|\d\d?:\d\d:\d\d", re.I)

_VIEW = r"x+s?|v|views?|data|datas|dataset|dataview|xview|fea|feas|feats?|features?|mod|modality|modalities|arr"
_LABEL = (
    r"y|ys|ytrue|ylabels?|gt|gnd|gnds|truth|groundtruth|truey|true(labels?|class)|(gt|gnd|class|data)labels?"
    r"|labels?|lab|labs|lbls?|class|classes|classid|targets?"
)
_LABEL_COLUMN = re.compile(rf"{_LABEL}|cluster|group|subtype|category|diagnosis|celltype|outcome")
_MASK = r"masks?|index|indexes|indices|indicators?|indicatormatrix|maskmatrix"
_MISSING = r"miss|absent|lost|delet|remov|hidden|unobs|unavail"
_PRESENT = r"present|observ|exist|avail|seen|^obs"
_SAMPLE = r"sample|patient|subject|participant|case|cell|specimen|individual|donor|row|obs|record|item|doc"
_FEATURE = (
    r"gene|probe|feature|protein|transcript|mirna|metabolite|variable|cpg|otu|peak|ensembl|entrez|hugo"
    r"|lipid|peptide|analyte|asv|taxon|taxa|snp"
)
_PERSON = r"sample|patient|subject|participant|case|cell|specimen|individual|donor|mouse|animal"
_NUMBERED = r"(ids?|no|nr|num|number|code|name|label)?"
_BATCH = re.compile(
    rf"([a-z]*batch(es)?\d*|plate|flowcell|(seq|sequencing)?(run|lane|cent(er|re)|site)|study|cohort|chip|slide){_NUMBERED}"
)
_RECORDED = (
    rf"{_PERSON}|record|respondent|resp|person|household|hh|customer|client|user|student|employee|member|account|order"
    r"|invoice|serial|ticket|file|chart|hospital|cluster|psu|row|obs|observation|seq|sr|sl|s|pat|subj"
)
DATE_PARTS = ("year", "quarter", "month", "week", "day", "hour", "minute")
_NUMBERS_BY_NAME = {
    "record number": re.compile(
        rf"({_RECORDED})(id|no|nr|num|number|index|key)|(tele|mobile|cell)?phone(no|nr|number)?|fax|mrn|ssn|isbn"
        r"|.*code|code\d+|zip|fips|ids?|uid|idx|index|no|nr|rk|seqn|psu"
        r"|patient|subject|participant|record|respondent|sample|specimen|donor|mouse|animal|customer|cluster"
        r"|(sub)?plot|stand|quadrat|transect"
    ),
    "date": re.compile("|".join([r".*(date|datetime|timestamp)|date.*|dob", *DATE_PARTS])),
    "sampling weight": re.compile(
        r"(survey|sampl(e|ing)|person|household|design|post(strat)?|final|rak(e|ing)|pop(ulation)?|[pda])(weight|wt)s?"
        r"|.*(wgt|wght)\d*|wt(mec|int)(\d+yr|prp)|wtss(all|nr|ps|nrps)?"
    ),
}
"""The names under which a column of numbers is no measurement."""
_ID = re.compile(rf"ids?|names?|barcodes?|index|key|({_SAMPLE})s?(ids?|names?|no|number|code|barcode)?")
_ENDS_IN_ID = re.compile(r"([\W_][iI]|[a-z]I)[dD]$")
_BOOKKEEPING = re.compile(
    "|".join(pattern.pattern for pattern in (_BATCH, *_NUMBERS_BY_NAME.values())) + "|weights?|wt"
)


def is_empty(cell: str) -> bool:
    """Whether a cell is empty or spells a missing value."""
    return cell.lower() in EMPTY


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None or cell.lower() in TRUTH


def is_whole(cell: str) -> bool:
    """Whether a cell is a whole number, such as ``7`` or ``7.0``."""
    return re.fullmatch(r"[-+]?\d+([.,]0*)?", cell, re.A) is not None


def is_word(cell: str) -> bool:
    """Whether a cell is text."""
    return not is_empty(cell) and not is_number(cell)


def is_date(cell: str) -> bool:
    """Whether a cell is a date or a time of day."""
    return _DATE.fullmatch(cell) is not None


def is_year(cell: str) -> bool:
    """Whether a cell is a year since 1800."""
    return re.fullmatch(r"(18|19|20)\d\d(\.0)?", cell) is not None


def is_total(cell: str) -> bool:
    """Whether a row of this name sums up the others."""
    return re.fullmatch(r"(grand\W*)?totals?\W*|sum|mean|average", cell, re.I) is not None


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    start = int(bool(cells) and cells[0] == "1")
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def mostly_words(cells: Iterable[str]) -> bool:
    """Whether most of the cells that hold anything hold text."""
    kinds = [not is_number(cell) for cell in cells if not is_empty(cell)]
    return 2 * sum(kinds) > len(kinds)


def plain(name: str) -> str:
    """A name in lower case, with letters and digits only."""
    return name.lower() if name.isalnum() else "".join(filter(str.isalnum, name.lower()))


def words_of(name: str) -> list[str]:
    """The words of ``visit_date`` or ``VisitDate``, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def leaf(name: str) -> str:
    """The plain name of a variable without the struct that holds it."""
    return plain(name.rpartition(".")[2])


def _is(pattern: str, word: str) -> bool:
    return re.fullmatch(pattern, word) is not None


def is_view(name: str) -> bool:
    """``X``, ``data``, ``fea``, and the stems of ``X1`` or ``view_0``."""
    return _is(_VIEW, leaf(name))


def is_label(name: str) -> bool:
    """``Y``, ``gt``, ``truelabel``."""
    return _is(_LABEL, leaf(name))


def is_no_label(name: str) -> bool:
    """A name for whole numbers per sample that are not classes."""
    words = words_of(name.rpartition(".")[2])
    splits = r"(train(ing)?|test(ing)?|val(id(ation)?)?|split|fold|batch(es)?|perm(utation)?|pred(ict(ed|ion))?|mask)s?"
    places = r"inds?|index(es)?|indx|indices|indicators?|idxs?"
    pattern = rf"[xy]?({splits})?({places}|masks?|labels?|ids?|sets?|y)?|counts?|num\w*|\w*(idx|index|mask)"
    return any(_is(pattern, word) and not _is(r"[xy]|labels?|ids?|sets?", word) for word in words)


def is_label_column(name: str) -> bool:
    """A label's name, or a word that tables use for one."""
    return _LABEL_COLUMN.fullmatch(plain(name)) is not None


def is_mask(name: str) -> bool:
    """A name that leaves no doubt that the variable says which samples are there."""
    either = rf"({_MISSING}|{_PRESENT})[a-z]{{0,4}}"
    short = rf"{_MASK}|idx|inds?|indx|matrix|samples|lists?"
    state = "missing|absent|present|observed|available"
    owned = rf"(view|data|sample|row|x|v)({_MASK}|idx|inds?|{state})"
    return _is(rf"{_MASK}|{owned}|{either}({short})|({short}){either}|(is)?({state})", leaf(name))


def may_be_mask(name: str) -> bool:
    """A mask's name, or one that other things have too."""
    return is_mask(name) or _is(r"idxs?|inds?|indx|sn|folds?|miss\d*|missingstatus", leaf(name))


def says_missing(name: str) -> bool:
    """``missing_index``."""
    return re.search(_MISSING, leaf(name)) is not None


def says_present(name: str) -> bool:
    """``observed``, and plain ``index`` or ``mask``, which by custom mark the present samples."""
    return not says_missing(name) and (is_mask(name) or re.search(_PRESENT, leaf(name)) is not None)


def is_id(name: str) -> bool:
    """``id``, ``Sample Name``, ``mouse_id``, ``PatientID``; not ``lipid`` or ``class_id``."""
    is_named_so = _ID.fullmatch(plain(name)) is not None or _ENDS_IN_ID.search(name) is not None
    return is_named_so and not is_label_column(name)


def is_sample_axis(name: str) -> bool:
    """``patient``, ``Sample ID``, ``Tumor_Sample_Barcode``; not a bare ``id``, which features have too."""
    return _is(rf"(tumou?r|bcr)?({_PERSON})s?({_NUMBERED}|barcode)", plain(name))


def is_specimen(name: str) -> bool:
    """An ID column of which a patient may have several values."""
    return re.search(r"sample|specimen|aliquot|barcode|replicate", plain(name)) is not None


def is_batch(name: str) -> bool:
    """``batch``, ``seq_batch``, ``BatchID``, ``plate``."""
    return _is(rf"[a-z]*batch(es)?{_NUMBERED}|(plate|flowcell){_NUMBERED}", plain(name))


def is_technical(name: str) -> bool:
    """``batch``, ``replicate``, ``well``: a column in which the replicates of one sample may differ."""
    return is_batch(name) or name.lower().startswith(("rep", "well"))


def may_be_batch(name: str) -> bool:
    """A batch's name, or a word that may also be a feature's: ``run``, ``site``, ``study``."""
    return _BATCH.fullmatch(plain(name)) is not None


def may_be_bookkeeping(name: str) -> bool:
    """One quick test for the names of batches, record numbers, dates and weights."""
    return _BOOKKEEPING.fullmatch(plain(name)) is not None or _ENDS_IN_ID.search(name) is not None


def is_record_number(name: str) -> bool:
    """``Patient``, ``record_no``, ``phone``, ``zip``, ``team_id``; not ``copy_number``."""
    return _NUMBERS_BY_NAME["record number"].fullmatch(plain(name)) is not None or _ENDS_IN_ID.search(name) is not None


def is_date_name(name: str) -> bool:
    """``date``, ``visit_date``, ``STARTDATE``, ``timestamp``; not ``caudate`` or ``arachidate``."""
    joined = r"(start|end|visit|birth|order|entry|event|sample)date|dateof.*|.*(datetime|timestamp)|dob"
    return "date" in words_of(name) or _is(joined, plain(name))


def is_sampling_weight(name: str) -> bool:
    """``survey_weight``, ``pweight``, ``fnlwgt``; not a bare ``weight``."""
    return _NUMBERS_BY_NAME["sampling weight"].fullmatch(plain(name)) is not None


def is_feature_axis(name: str) -> bool:
    """The corner cell of a table that has features down its side: ``gene``, ``Hugo_Symbol``."""
    exported = r"symbol|idref|probeset(ids?)?|(majority)?protein(groups?|ids)|compositeelementref|entitystableid"
    naming = r"ids?|names?|symbols?|accessions?|sequences?"
    return _is(rf"(master)?({_FEATURE})s?(gene)?({naming})?|{exported}", plain(name))


def describes_features(name: str) -> bool:
    """A column beside the samples of such a table: ``Entrez_Gene_Id``, ``Description``, ``Length``."""
    about = r"description|annotation|(gene)?(bio)?type|chr|chrom|chromosome|start|end|strand|(gene)?length|taxonomy"
    more = r"chromosome(start|end)|pos|position|stop|locus(id)?|cytoband|(effective|transcript)length|gc(content)?|name"
    locates_a_peak = is_mass_to_charge(name) or _is_retention_time(name)
    return is_feature_axis(name) or locates_a_peak or _is(f"{about}|{more}", plain(name))


def is_mass_to_charge(name: str) -> bool:
    """``m/z`` or ``row m/z``: what a table of mass spectrometry says of each feature."""
    return _is(r"(row|ion|average|med)?mz(meas|med)?", plain(name))


def is_spectral_axis(name: str) -> bool:
    """``wavelength``, ``Raman shift (cm-1)``: the column beside which a spectrometer writes a column per sample."""
    return _is(r"(wavelength|wavenumber|ramanshift|chemicalshift)s?(nm|cm1|ppm)?", plain(name))


def _is_retention_time(name: str) -> bool:
    return _is(r"(row|ion|average|med)?(rtmin|rtmed|retentiontime(min)?)", plain(name))


def is_counted_feature(name: str) -> bool:
    """``f0``, ``V1``, ``feature_2``, ``3``: names that programs make up for columns."""
    return _is(rf"(f|x|v|c|col|column|dim|pc|var|feat|{_FEATURE})?\d+", plain(name))


def is_covariate(name: str) -> bool:
    """``age``, ``Sex``, ``BMI``: what a study has beside its items and assays, and means to use."""
    return re.match(r"(age|sex|gender|bmi|height|weight|income|educ\w*)(\b|_)", name, re.I) is not None


def names_what_was_measured(name: str) -> bool:
    """``Indicator Name``, ``variable``, ``Parameter``: in a long table, the column that says what a value is."""
    return _is(r"(variable|indicator|series|parameter|measure|metric|analyte)s?(code|name)?", plain(name))


def names_a_quantity(name: str) -> bool:
    """``LFQ intensity``, ``_TPM``, ``Peak area``."""
    return re.search(r"intensit|abundance|area|count|signal|quantit|[tc]pm|[fr]pkm", name, re.I) is not None


def names_a_statistic(name: str) -> bool:
    """``_sd``, ``.bam-var``, ``_conf_lo``, ``Detection Pval``: what says how sure a quantity is."""
    return re.search(r"[\W_](sd|sem?|std(ev)?|var|cv|err(or)?|conf|ci|[pq]\W?val(ue)?)(\b|_)", name, re.I) is not None
