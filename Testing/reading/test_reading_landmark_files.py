"""Landmark files as Slicer writes them and as people type them."""

import json

import pytest

from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.reading.landmarks import read_landmarks
from CBCTJawSegLib.writing.landmarks import write_landmarks

from .marked_scan import refusal

EXPECTED = {"ROr": Landmark((-30.5, -47, 26)), "Me": Landmark((1, -54, -60.25))}
FCSV = "# Markups fiducial file version = 4.11\n{}\n# columns = {}\n".format(
    "{}", "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
)
FCSV_RAS = '1,30.5,47,26,0,0,0,1,1,1,0,OrR,"a, b",\n2,-1,54,-60.25,0,0,0,1,1,1,0,me,,vol\n'
FCSV_LPS = "1,-30.5,-47,26,0,0,0,1,1,1,0,ROr,,,2,0\n2,1,-54,-60.25,0,0,0,1,1,1,0,Me,,,2,0\n"


def saved(folder, text, name="points.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        "label,x,y,z\nROr,-30.5,-47,26\nMe,1,-54,-60.25",
        "ROr,-30.5,-47,26\rMe,1,-54,-60.25\r",
        "Name;X (mm);Y (mm);Z (mm)\r\nOrR;-30,5;-47;26\r\n;;;\r\nMENTON;1;-54;-60,25\r\n",
        'label,x,y,z\n"ror","-30,5","-47","26"\n"ME","1","-54","-60,25"\n',
        "Case 12, before surgery\n\nlabel\tR\tA\tS\nROr\t30.5\t47\t26\nMe\t-1\t54\t-60.25\n",
        "# RAS\nlabel, x, y, z\nROr, 30.5, 47, 26\n# Me, 0, 0, 0\nMe, -1, 54, -60.25\n",
        "label,x_ras,y_ras,z_ras\nROr,30.5,47,26\nMe,-1,54,-60.25\n",
        "label,x,y,z,system\nROr,30.5,47,26,ras\nMe,-1,54,-60.25,ras\n",
        "no,z,y,x,landmark,note\n1,26,-47,-30.5,Right orbitale,n\n2,-60.25,-54,1,Me,\n",
        "label   x   y   z\nROr  \u221230.5  \u221247  +26\nMe  1  -54  -6.025e1\n",
        "label,x [cm],y [cm],z [cm]\nROr,-3.05,-4.7,2.6\nMe,0.1,-5.4,-6.025\n",
        'label,note,x,y,z\nROr,"two\nlines",-30.5,-47,26\nMe,,1,-54,-60.25\n',
        "Positions in cm\nROr,-3.05,-4.7,2.6\nMe,0.1,-5.4,-6.025\n",
        "label,x,y,z\nROr,-30.5 mm,-47 mm,26 mm\nMe,1,-54,-60.25\nMe,1,-54,-60.25\nDone by: me\n",
        "label,x,y,z\nROr,30.5,47,26\nMe,-1,54,-60.25\n\nCoordinates are RAS\n",
        "Right-anterior-superior, in cm\nROr,3.05,4.7,2.6\nMe,-0.1,5.4,-6.025\n",
        "label,x,y,z,Unit\nROr,-3.05,-4.7,2.6,cm\nMe,0.1,-5.4,-6.025,cm\n",
        "label,x,y,z\n,cm,cm,cm\nROr,-3.05,-4.7,2.6\nMe,0.1,-5.4,-6.025\n",
        "label,x,y,z,RAS\nROr,3.05 cm,4.7 cm,2.6 cm\nMe,-0.1 cm,5.4 cm,-6.025 cm\n",
        "ROr,-3.05,-4.7,2.6,cm\nMe,0.1,-5.4,-6.025,cm\n",
        "Patient: Ana Ras\nSex, M\nVoxel size 0.3 mm; field 8 x 8 cm\nROr,-30.5,-47,26\nMe,1,-54,-60.25",
        "label,x,y,z,patient\nOr (Rt),-30.5,-47,26,Ras\nMenton (Me),1,-54,-60.25,Ras\n",
        '{"coordinateSystem": "RAS", "units": "cm", "ROr": [3.05, 4.7, 2.6], "Me": [-0.1, 5.4, -6.025]}',
        '{"patient": "Ana Ras", "ROr": [-30.5, -47, 26], "Me": [1, -54, -60.25]}',
        "label,x,y,z\nROr,-30.5,-47,26\nANS,1,2,3\nRCo,1,2,3\nUL1O,1,2,3\nF-1,1,2,3\nMe,1,-54,-60.25\n",
    ],
)
def test_tables_as_people_type_them(tmp_path, text):
    assert read_landmarks(saved(tmp_path, text)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_tables_as_spreadsheets_save_them(tmp_path, encoding):
    text = "label;x;y;z;Größe\r\nROr;-30,5;-47;26;ä\r\nMe;1;-54;-60,25;\r\n"
    assert read_landmarks(saved(tmp_path, text, encoding=encoding)) == EXPECTED


def test_thousands_marks(tmp_path):
    for row in ('Me,1,2,"1,422.5"', "Me;1;2;1.422,5", "Me;1;2;1 422,5"):
        assert read_landmarks(saved(tmp_path, row)) == {"Me": Landmark((1, 2, 1422.5))}


@pytest.mark.parametrize(
    "text",
    [
        FCSV.format("# CoordinateSystem = LPS") + FCSV_LPS,
        FCSV.format("# CoordinateSystem = 1") + FCSV_LPS,
        FCSV.format("# CoordinateSystem = RAS") + FCSV_RAS,
        FCSV.format("# CoordinateSystem = 0") + FCSV_RAS,
        FCSV.format("") + FCSV_RAS,
        FCSV_RAS,
    ],
)
def test_fcsv(tmp_path, text):
    assert read_landmarks(saved(tmp_path, text, "points.FCSV")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (FCSV.format("# CoordinateSystem = LPS") + FCSV_LPS + "3,9,9,9,0,0,0,1,1,1,0,N,,,3,0", "a.fcsv"),
        ("label,l,p,s,defined\nROr,-30.5,-47,26,1\nMe,1,-54,-60.25,1\nN,9,9,9,0", "a.csv"),
        ("label,x,y,z\nROr,-30.5,-47,26\nMe,1,-54,-60.25\nN,,,", "a.csv"),
        ("label,x,y,z\nN,n/a,n/a,n/a\nROr,-30.5,-47,26\nMe,1,-54,-60.25", "a.csv"),
        ('{"orr": [-30.5, -47, 26], "Me": [1, -54, -60.25], "N": null}', "a.json"),
    ],
)
def test_unset_points_are_skipped(tmp_path, text, name):
    assert read_landmarks(saved(tmp_path, text, name)) == EXPECTED | {"N": Landmark(None, "skipped")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("label,x,y,z\nMe,1,5,-54,2,-60,3", "Line 2 of the landmark file has more numbers"),
        ("label,x,y,z\nN,1,2,3\nPNS,1,2,3\nMe;1;2;3", "Line 4 of the landmark file is not laid out"),
        ('label,x,y,z,note\nN,1,2,3,"open\nMe,1,2,3,', "Line 2 of the landmark file is not laid out"),
        ("label,x,y,z\nMe,1,-54", "Line 2 of the landmark file lacks"),
        ("label,x,y,z\nMe,1,abc,3", "no number in column 3"),
        ("label,x,y,z\nMe,1,nan,3", "no number in column 3"),
        ('label,x,y,z\nMe,1.5,2.5,"1,422"', "thousands or decimals"),
        ("label,x,y,z\nMe,1,2,3\nmenton,4,5,6", "Me twice"),
        ("label,x,y,z\nMe,1,2,3\nUR10,4,5,6", "Did you mean UR1O"),
        ("label,x,y,z\nMe,1,2,3\nPSN,4,5,6", "Did you mean PNS"),
        ("label,x,y,z\nF-1,1,2,3", "no point under"),
        ("label,i,j,k\nMe,1,2,3", "which columns"),
        ("label,x (voxels),y (voxels),z (voxels)\nMe,1,2,3", "VOXELS"),
        ("label,x (inch),y (inch),z (inch)\nMe,1,2,3", "INCH"),
        ("label,x,y,z\nMe,0,0,0", "Line 2 of the landmark file has Me at 0, 0, 0"),
        ('{"Me": [0, 0, 0]}', "0, 0, 0"),
        ("PATIENT: ANA RAS\nMe,1,2,3", "Line 1 of the landmark file seems to give"),
        ("Ras\nMe,1,2,3", "Line 1 of the landmark file seems to give"),
        ("Me,1,2,3\nThese are not RAS", "Line 2 of the landmark file seems to give"),
        ("Me,1,2,3\nKoordinaten: RAS", "not understood"),
        ("Me,1,2,3\nMeasured by us in cm", "not understood"),
        ("Units: points\nMe,1,2,3", "not understood"),
        ("Coordinates in 0.1 mm\nMe,1,2,3", "not understood"),
        ("Coordinates are LPI\nMe,1,2,3", "as LPI"),
        ("label,x,y,z,unit\nMe,1,2,3,in", "not understood"),
        ("label,x,y,z,unit\nMe,1,2,3,cm\nN,4,5,6,mm", "more than one unit"),
        ("label,x,y,z,rater\nMe,1,2,3,RAS", "not understood"),
        ("label,x,y,z\nMe,1,2,3\nlabel,R,A,S\nN,4,5,6", "Keep one table"),
        ("label,x,y,z,defined\nMe,1,2,3,maybe", "under defined"),
        ('{"Me": [1, 2, 3], "units": 10}', '"units" in the landmark file'),
        ('{"Me": [1, 2, 3], "coordinateSystem": "scanner"}', "not understood"),
        ('{"Me": [1, 2, 3], "Me": [4, 5, 6]}', "Me twice"),
        ('{"markups": [{"controlPoints": [{"label": "Me", "positionStatus": "set"}]}]}', "positionStatus"),
        ("# LPS\nlabel,r,a,s\nMe,1,2,3", "as LPS and as RAS"),
        ("label,l,a,s\nMe,1,2,3", "as LPS and as RAS"),
        ("# CoordinateSystem = 2\nMe,1,2,3", "IJK"),
        ("PK\3\4\0\0\7\0", "not text"),
        ("", "empty"),
        ('{"markups": [', "not valid JSON"),
        ('{"markups": 3}', "not laid out"),
        ('{"markups": [{"controlPoints": [{"label": "Me", "position": [1, 2]}]}]}', "three finite"),
        ('{"markups": [{"coordinateSystem": "IJK"}]}', "LPS or RAS"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused_by_name(tmp_path, text, cause):
    assert cause in refusal(saved(tmp_path, text), read_landmarks)


def test_markups_in_ras_and_micrometres(tmp_path):
    points = [
        {"label": "orR", "position": [30500, 47000, 26000]},
        {"label": "Me", "position": [-1000, 54000, -60250], "positionStatus": "defined"},
        {"label": "N", "position": [9, 9, 9], "positionStatus": "missing"},
        {"label": "PNS", "position": "", "positionStatus": "undefined"},
    ]
    markup = {
        "coordinateSystem": "RAS",
        "coordinateUnits": ["um", "UCUM", "micrometer"],
        "controlPoints": points,
    }
    read = read_landmarks(saved(tmp_path, json.dumps({"markups": [markup]}), "a.mrk.json"))
    assert read == EXPECTED | dict.fromkeys(["N", "PNS"], Landmark(None, "skipped"))


def test_our_own_points_keep_their_status_only_until_they_are_touched(tmp_path):
    found = {
        "N": Landmark(None, "absent", 0, "outside the field"),
        "ROr": Landmark((-30.5, -47, 26), "automatic", 0.9),
        "LOr": Landmark((31, -46, 27), "doubtful", 0.2),
        "PNS": Landmark((0, 0, 0)),
    }
    path = tmp_path / "landmarks.mrk.json"
    write_landmarks(found, path)
    assert read_landmarks(path) == found

    content = json.loads(path.read_text())
    nasion, right, left, _ = content["markups"][0]["controlPoints"]
    nasion |= {"position": [1, 2, 3], "positionStatus": "defined"}
    right["position"][0] += 0.125
    left["positionStatus"] = "undefined"
    path.write_text(json.dumps(content))
    touched = {
        "N": Landmark((1, 2, 3)),
        "ROr": Landmark((-30.375, -47, 26)),
        "LOr": Landmark(None, "skipped"),
    }
    assert read_landmarks(path) == found | touched


def test_labels_exchanged_in_our_own_file_count_as_edited(tmp_path):
    path = tmp_path / "landmarks.mrk.json"
    write_landmarks(
        {"RGo": Landmark((-43, 8, -31), "automatic"), "LGo": Landmark((44, 9, -29), "automatic")}, path
    )
    path.write_text(path.read_text().replace('"RGo"', '"GoL"').replace('"LGo"', '"GoR"'))
    assert read_landmarks(path) == {"LGo": Landmark((-43, 8, -31)), "RGo": Landmark((44, 9, -29))}


def test_a_position_that_a_script_gave_to_an_absent_point_counts(tmp_path):
    path = tmp_path / "landmarks.mrk.json"
    write_landmarks({"N": Landmark(None, "absent")}, path)
    content = json.loads(path.read_text())
    content["markups"][0]["controlPoints"][0]["position"] = [1, 2, 3]
    path.write_text(json.dumps(content))
    assert read_landmarks(path) == {"N": Landmark((1, 2, 3))}


def test_points_in_preview_are_placed(tmp_path):
    points = [
        {"label": k, "position": v.position_mm, "positionStatus": "preview"} for k, v in EXPECTED.items()
    ]
    text = json.dumps({"markups": [{"controlPoints": points}]})
    assert read_landmarks(saved(tmp_path, text, "a.mrk.json")) == EXPECTED


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ("Basion,5,6,7", "Basion"),
        ("Right porion,5,6,7", "Right porion"),
        ("N',5,6,7", "N on the skin"),
        ("Me\u2019,5,6,7", "Me on the skin"),
        ("RGo\u2032,5,6,7", "RGo on the skin"),
        ("sN,5,6,7", "N on the skin"),
        ("Soft tissue nasion,5,6,7", "a point on the skin"),
        ("Nasion (skin),5,6,7", "a point on the skin"),
        ("N,5,6,7,soft tissue", "a point on the skin"),
        ("Smith_John,5,6,7", "line 3"),
    ],
)
def test_other_points_are_left_out_and_nobody_is_named(tmp_path, caplog, row, shown):
    assert read_landmarks(saved(tmp_path, f"ROr,-30.5,-47,26\nMe,1,-54,-60.25\n{row}")) == EXPECTED
    assert f"landmarks: {shown}" in caplog.text and "smith" not in caplog.text.lower()


@pytest.mark.parametrize(
    "text", ["N,1,2,3\nMentor,4,5,6", "N,1,Mentor,3", '{"Me": [1, 2, 3], "units": "Mentor"}']
)
def test_a_refusal_does_not_quote_what_may_be_a_name(tmp_path, text):
    assert "Mentor" not in refusal(saved(tmp_path, text), read_landmarks)
