"""Recognises passwords and tokens, so that they reach neither the stack nor the output."""

import re

HIDDEN = "***"
_NAME = (
    r"(?:\w*_)?(?:\w*PASSWORD|\w*PASSWD|PASS|PASSPHRASE|SECRET|\w*TOKEN|CREDENTIALS?|CREDS|AUTH|PAT"
    r"|APIKEY|(?<!GPG)_KEY|(?:API|ACCESS|PRIVATE|SECRET|SSH)_?KEY|(?<=_)PWD)"
)
_VALUE = r"""(?!\$)(?:"[^"]+"|'[^']+'|[^\s"';&]+)"""
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no")
# Each pattern's group is the text before the secret.
_FORMS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(://)(?!git@)[^/\s]*(?=@)",
        r"(://)[^/\s:@]*:(?!\d+(?:[/\s]|$))\S*(?=@)",
        r"(://[^/\s]+/t/)[^/\s]+(?=/)",
        r"(://[^?\s]*\?\S*?(?:token|key|sig|signature|credential|auth)=)[^\s\"']+",
        rf"((?<![\w-])(?:--[\w-]*?)?{_NAME}=)(?!(?:[01]|true|false)\b){_VALUE}",
        rf"((?:--[\w-]*(?:password|token|secret|api-key)|\blogin\s+\S+\s+password)\s+)(?!-){_VALUE}",
        rf"(\b(?:curl|wget)\b[^|;&]*?\s(?:-u\s*|--user[ =])){_VALUE}",
        rf"(\b(?:login|sshpass|useradd|usermod)\b[^|;&]*?\s-p\s*){_VALUE}",
        rf"(\b(?:wandb login)\s+)(?!-){_VALUE}",
        r"((?:Authorization|[\w-]*Token|[\w-]*Api-?Key):\s*)[^\"'\n]+",
        r"(\b(?:echo|printf)\s+)[^|;&]+(?=\|\s*(?:sudo\s+)?(?:chpasswd|passwd|.*-stdin))",
        r"(\bchpasswd\s*<<<\s*)\S+",
        r"((?:^|\\n)\s*password\s*[ =:]\s*)[^\s\\\"']+",
        r"((?<![\w-]))(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-AgE)[A-Za-z0-9_-]{30,}",
    )
]


def is_secret(name: str, value: str) -> bool:
    """Says whether a variable or a label holds a password, as far as its name tells."""
    is_named_so = re.fullmatch(_NAME, re.sub(r"\W", "_", name), re.IGNORECASE)
    return bool(is_named_so) and value.lower() not in _SWITCHES


def hidden(text: str) -> str:
    lines = text.split("\n")
    for form in _FORMS:
        lines = [form.sub(rf"\g<1>{HIDDEN}", line) for line in lines]
    return "\n".join(lines)


def holds_secret(text: str) -> bool:
    return hidden(text) != text


def without_login(text: str) -> str:
    """Takes `user:password@` out of each URL. The user of an SSH URL is no secret."""
    text = re.sub(r"(?<=://)[^/\s:@]*:(?!\d+(?:[/\s]|$))[^\s@]*/[^\s@]*@", "", text)
    return re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)


def variables_in_logins(text: str) -> set[str]:
    """Names the variables that a text uses as a password, whatever they are called."""
    logins = re.findall(r"://([^/\s]*)@", text)
    logins += re.findall(r"(?i)(?:password|token|bearer|\bcurl\b.*\s-u)[ =:]+(\S+)", text)
    return {name for login in logins for name in re.findall(r"\$\{?(\w+)", login)}
