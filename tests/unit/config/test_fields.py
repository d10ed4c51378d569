"""The types of values that several kinds of file share."""

import pytest
from pydantic import TypeAdapter, ValidationError

from verlforge.config.fields import WheelRequest


def refusal(kind, text):
    with pytest.raises(ValidationError) as caught:
        TypeAdapter(kind).validate_python(text)
    return caught.value.errors()[0]["msg"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("a @ git+https://h/o/a.git@v1#subdirectory=py", None),
        ("a[x] @ git+ssh://git@h:2222/o/a@feature/b", None),
        ("a @ git+git://h/a", None),
        ('a @ git+http://127.0.0.1:80/a@1 ; python_version > "3"', None),
        ("a@git+https://h/a#subdirectory=./py/", "a @ git+https://h/a#subdirectory=py"),
        ("git+https://h/r@v1#egg=a", "a @ git+https://h/r@v1"),
        ("git+https://h/r#subdirectory=p&egg=a[x]", "a[x] @ git+https://h/r#subdirectory=p"),
    ],
)
def test_a_wheel_can_come_from_git(written, meant):
    assert TypeAdapter(WheelRequest).validate_python(written) == (meant or written)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("git+https://h/r@v1", "as in 'NAME @ git+https://h/r@v1'"),
        ("git+https://u:secret@h/r", "no credentials"),
        ("git+https://u:secret/x@h/r", "write the URL of this package as"),
        ("a @ git+https://secret@h/r", "no credentials"),
        ("a @ git+ssh://git:secret@h/r", "no credentials"),
        ("a @ git+ssh://git@h:org/r", "git+ssh://git@HOST/ORG/NAME@REF"),
        ("a @ git+file:///r", "git+https://HOST/ORG/NAME@REF"),
        ("a @ git+https://h/r@--upload-pack=x", "REF is a tag"),
        ("a @ git+https://h/r#egg=b", "says egg=b"),
        ("a @ git+https://h/r#subdir=p", "only subdirectory=DIR"),
        ("a @ git+https://h/r#subdirectory=../p", "inside the repository"),
    ],
)
def test_a_faulty_git_requirement_is_explained_without_its_password(written, cause):
    message = refusal(WheelRequest, written)
    assert cause in message
    assert "secret" not in message
