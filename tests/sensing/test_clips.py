import pytest

from sensing import clips
from sensing.clips import Clip
from sensing.selection import Selection
from spikegate.support.errors import UserError

VALID_CSV = "file,label,group,start,stop\na b.npy,tap in,1,0,64\na b.npy,tap in,2,10,1074\n"


@pytest.fixture
def read_list(tmp_path):
    (tmp_path / "a b.npy").touch()

    def write_and_read(text, encoding="utf-8", name="c.csv", **selection):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return clips.find_clips(tmp_path / name, Selection(**selection))

    return write_and_read


def test_disc_directory_ignores_other_files(tmp_path):
    for name in (
        "PERSON1/WALKING_1_2.mat",
        "person07/hands_07_1.MAT",
        "PERSON1/._WALKING_1_2.mat",
        "notes.mat",
        ".Trash/WALKING_1_2.mat",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [(clip.label, clip.group) for clip in clips.find_clips(tmp_path)] == [
        ("walking", "1"),
        ("hands", "7"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace("\n", "\r"),
        VALID_CSV.rstrip(),
        VALID_CSV.replace(",", ";"),
        "sep=;\r\n" + VALID_CSV.replace(",", ";"),
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace(",", " , "),
        VALID_CSV.replace("tap in,", '"tap in" ,'),
        VALID_CSV.replace("file,label", "File,LABEL").replace("tap in,2", "Tap In,2"),
        "My clips, 2027\n\n" + VALID_CSV.replace("64\n", "64.0\n,,,,\n\n"),
        VALID_CSV.replace("\n", ",,\n").replace("tap in", '"tap in"'),
        VALID_CSV.replace("stop\n", "stop,note,end time\n").replace("4\n", '4,"5"" a,\nb",x\n'),
    ],
)
def test_csv_dialects_are_accepted(text, read_list, tmp_path):
    path = tmp_path / "a b.npy"
    assert read_list(text) == [
        Clip(path, "tap in", "1", 0, 64),
        Clip(path, "tap in", "2", 10, 1074),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_text_encodings_are_detected(encoding, read_list):
    for name in ("José", "ü", "ñ", "€", "5€", "Müller", "Ærø", "œuvre", "½", "É", "“x”", "ß"):
        for row_count in (0, 1, 300):
            text = "file,group\r\n" + "a b.npy,1\r\n" * row_count + f"a b.npy,{name}\r\n"
            assert read_list(text, encoding)[-1].group == name


def test_excel_unicode_text_is_accepted(read_list):
    (clip,) = read_list("file\tlabel\r\na b.npy\t波\r\n", "utf-16", "c.txt")
    assert clip.label == "波"


def test_extra_columns_are_ignored(read_list):
    names = ["note", "date", "end date", "subject", "state", "take", "level", "time", "id"]
    (clip,) = read_list(f"file,{','.join(names)}\na b.npy{',7' * len(names)}\n")
    assert clip == Clip(clip.path)


def test_sensor_and_subsweep_columns_override_arguments(read_list):
    rows = read_list("file,sensor,subsweep\na b.npy,2,\na b.npy,,0\n", sensor=1, subsweep=3)
    assert [clip.selection for clip in rows] == [Selection(2, 3), Selection(1, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV.replace("1074", "1.074"), "line 3: stop is '1.074'"),
        (VALID_CSV.replace("1074", "1,074"), "line 3: it has 6 cells"),
        (VALID_CSV.replace("1074", "9"), r"line 3: stop \(9\) is not after"),
        (
            VALID_CSV.replace("a b.npy,tap in,2", "b.npy,tap in,2"),
            "line 3: there is no file 'b.npy'",
        ),
        (VALID_CSV.replace("stop", "size"), "both start and stop"),
        (VALID_CSV.replace("stop", "end"), "'end' and no 'stop'"),
        (VALID_CSV.replace("start,stop", "begin,end"), "'begin' and no 'start'"),
        (VALID_CSV.replace("start,stop", "Start (ms),Stop (ms)"), "and no 'start'"),
        (VALID_CSV.replace("start,stop", "start_packet,stop_packet"), "'start_packet' and no"),
        (VALID_CSV.replace("start,stop", "anfang,ende"), "differ in 'anfang' and 'ende'"),
        (VALID_CSV.replace("label", "lable"), "'lable' and no 'label'"),
        (VALID_CSV.replace("label", "class"), "'class' and no 'label'"),
        (VALID_CSV.replace("group", "grup"), "'grup' and no 'group'"),
        (VALID_CSV.replace("file", "name"), "no header"),
        (VALID_CSV.replace("file", "filename"), "rename the column 'filename'"),
        ('file,note\na b.npy,"5 inch\na b.npy,x\n', "line 2: a quote .* not terminated"),
        ('file,note\na b.npy,x\na b.npy,"5 inch', "line 3: a quote .* not terminated"),
        ('file,note\na b.npy,"5 inch\na b.npy,6"\n', "line 2: a quote .* not terminated"),
        ("file,label\n", "lists no clips"),
        ("", "no header"),
    ],
)
def test_invalid_clip_list_is_refused(text, message, read_list):
    with pytest.raises(UserError, match=message):
        read_list(text)


def test_whitespace_in_a_label_is_normalized(read_list):
    labels = ("tap in", "tap\xa0in", '"tap\nin"', "tap  in")
    text = "file,label\n" + "".join(f"a b.npy,{label}\n" for label in labels)
    assert [clip.label for clip in read_list(text)] == ["tap in"] * 4


def test_antenna_and_variable_columns_override_arguments(read_list):
    text = "file,antenna,variable\na b.npy,0.0,\na b.npy,All,s.rx\na b.npy,,\n"
    assert [clip.selection for clip in read_list(text, antenna=2, variable="iq")] == [
        Selection(antenna=0, variable="iq"),
        Selection(antenna="all", variable="s.rx"),
        Selection(antenna=2, variable="iq"),
    ]


def test_descriptive_antenna_column_must_have_another_name(read_list):
    with pytest.raises(UserError, match=r"line 2: antenna is 'horn'.*rename the column"):
        read_list("file,antenna\na b.npy,horn\n")
    (clip,) = read_list("file,antenna name,variables\na b.npy,horn,speed\n")
    assert clip.selection == Selection()
