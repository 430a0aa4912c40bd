"""A sample by priority, through changes of the data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import spr_cli
from spr_cli.answers.priority import keys_of, lowest

pytestmark = pytest.mark.filterwarnings("ignore::spr_cli.SprWarning")


@pytest.fixture
def frame(make_noisy):
    data = make_noisy(rows=1500)
    columns = {"emb": list(data.features), "label": data.labels, "really": data.true_labels}
    return pd.DataFrame(columns).assign(ticket=[f"T-{k}" for k in range(1500)])


def filled(frame, **options):
    sheet = spr_cli.draw(frame, "label", **{"size": 200, "ids": "ticket"} | options).to_frame()
    return sheet.assign(true_label=sheet.true_label.fillna(frame.really.astype(str)))


def proved(frame, sheet, **options):
    return spr_cli.select(frame, "label", answers=sheet, guarantee="expected", **{"ids": "ticket"} | options)


@pytest.mark.parametrize("ids", [None, np.array([f"row {k}" for k in range(6)])])
def test_every_pair_of_rows_is_as_likely_a_sample(ids):
    keys = keys_of(ids, 6)
    pairs = [tuple(lowest(keys, f"{salt:08x}", np.arange(6), 2)) for salt in range(3000)]
    counts = np.unique(pairs, axis=0, return_counts=True)[1]
    assert (len(counts), stats.chisquare(counts).pvalue > 0.01) == (30, True)


def test_the_order_of_the_rows_changes_no_draw(frame):
    assert filled(frame).id.tolist() == filled(frame[::-1]).id.tolist()


def test_sorting_deleting_and_embedding_anew_cost_no_answer(frame):
    sheet, later = filled(frame), frame.sample(frac=0.8, random_state=0).assign(emb=lambda its: -2 * its.emb)
    found, left = proved(later, sheet), sheet.id.isin(later.ticket).sum()
    assert f"Checked          {left} rows" in found.summary
    assert (later.label != later.really)[found.selected].mean() < 0.1
    assert spr_cli.draw(later, "label", ids="ticket", size=left, answers=sheet).to_frame().true_label.notna().all()


@pytest.mark.parametrize("ids", ["ticket", None])
def test_new_rows_need_a_top_up_that_asks_about_them_alone(frame, ids):
    sheet = filled(frame[:1000], ids=ids)
    with pytest.raises(spr_cli.InputError, match="rows that <answers> was not drawn from") as error:
        proved(frame, sheet, ids=ids)
    longer = spr_cli.draw(frame, "label", ids=ids, size=error.value.fields["size"], answers=sheet).to_frame()
    assert longer.true_label.isna().equals(longer.row >= 1000)
    assert (longer.row < 1000).sum() == 200
    assert proved(frame, longer.assign(true_label=frame.really), ids=ids).basis == "expected"


def test_labels_that_were_mended_from_the_sample_still_count_as_wrong(frame):
    sheet = filled(frame)
    mended = frame.assign(label=frame.label.mask(frame.ticket.isin(sheet.id), frame.really))
    wrong = f"200 rows, {(sheet.label != sheet.true_label).sum()} wrong"
    assert wrong in proved(mended, sheet).summary
    assert wrong in proved(mended, filled(mended, answers=sheet)).summary
    assert len(set(filled(mended).id) & set(sheet.id)) < 50


def test_a_sample_whose_wrong_rows_were_deleted_proves_nothing(frame):
    sheet = filled(frame)
    rest = frame[~frame.ticket.isin(sheet.id[sheet.label != sheet.true_label])]
    with pytest.raises(spr_cli.InputError, match="mostly its wrong ones"):
        proved(rest, sheet)
    assert len(set(filled(rest, answers=sheet).id) & set(sheet.id)) < 50


def test_identifiers_of_other_data_are_refused(frame):
    with pytest.raises(spr_cli.InputError, match="does not match"):
        proved(frame.assign(ticket=frame.ticket[::-1].to_numpy()), filled(frame))


def test_a_sheet_says_itself_whether_it_proves(frame):
    queue = spr_cli.review(frame, "label", size=50).to_frame().assign(true_label=frame.really)
    of_list = filled(frame, list=spr_cli.select(frame, "label").selected, size=50)
    found = proved(frame, [queue, filled(frame), of_list])
    by_hand = spr_cli.select(frame, "label", verified=filled(frame), trusted=[queue, of_list], guarantee="expected")
    np.testing.assert_array_equal(found.indices, by_hand.indices)
    assert spr_cli.select(frame, "label", answers=[queue, of_list]).basis == "estimated"
    with pytest.raises(spr_cli.InputError, match="holds no random sample"):
        proved(frame, queue)


def test_a_sample_whose_wrong_rows_lost_their_labels_proves_nothing(frame):
    sheet = filled(frame)
    blanked = frame.ticket.isin(sheet.id[sheet.label != sheet.true_label][:30])
    with pytest.raises(spr_cli.InputError, match="mostly its wrong ones"):
        proved(frame.assign(label=frame.label.mask(blanked, -1)), sheet)
    assert proved(frame.assign(label=frame.label.mask(frame.index % 10 == 0, -1)), sheet).basis == "expected"
    assert proved(frame, sheet, unlabelled="0").basis == "expected"


@pytest.mark.parametrize("answer", ["(no class)", None])
def test_a_sample_whose_few_hopeless_rows_were_deleted_proves_nothing(frame, answer):
    sheet = filled(frame)
    sheet.loc[sheet.index[:3], "true_label"] = answer
    with pytest.raises(spr_cli.InputError, match="mostly its wrong ones"):
        proved(frame[~frame.ticket.isin(sheet.id[:3])], sheet)
