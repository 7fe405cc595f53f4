import math

import pytest

from skillsets._keywords import KeywordIndex


def found(texts, query):
    return [texts[position] for position, _ in KeywordIndex(texts).rank(query)]


def test_one_index_scores_many_queries_with_bm25():
    index = KeywordIndex(["red car", "red red", "blue car"])
    assert index.rank("blue") == [(2, pytest.approx(math.log(1 + 2.5 / 1.5)))]
    assert index.rank("red") == [(1, pytest.approx(math.log(1.6) * 4.4 / 3.2)), (0, pytest.approx(math.log(1.6)))]
    assert index.rank("green") == index.rank("") == KeywordIndex([]).rank("red") == []


@pytest.mark.parametrize(
    ("texts", "query", "expected"),
    [
        (["steak", "tea and some cake", "tea"], "tea", ["tea", "tea and some cake", "steak"]),
        (["get_weather", "getWeatherMap", "get_time"], "weather", ["get_weather", "getWeatherMap"]),
        (["tea", "milk", "coffee"], "tea/coffee", ["tea", "coffee"]),
        (["ann@example.org", "bob@example.org"], "bob@example.org?", ["bob@example.org"]),
        (["Writes C++", "Writes C", "Likes 🍣"], "c++ 🍣", ["Likes 🍣", "Writes C++"]),
        (["住在北京", "住在东京"], "北京", ["住在北京"]),
        (["用iPhone拍照", "喜欢喝茶"], "iphone坏了", ["用iPhone拍照"]),
        (["コーヒーが好き", "ガスを止めた"], "ｶﾞｽ", ["ガスを止めた"]),
        (["मुझे चाय पसंद है", "दिल्ली में घर"], "चाय?", ["मुझे चाय पसंद है"]),
        (["يحب القَهْوَة", "يسكن هنا"], "قهوة", ["يحب القَهْوَة"]),
    ],
)
def test_what_a_query_finds(texts, query, expected):
    assert found(texts, query) == expected
