"""A Griffe extension that hides what `__init__` merely stores. A model's fields stay."""

from griffe import Class, Extension


class HideStoredArguments(Extension):
    def on_class_members(self, *, cls: Class, **_: object) -> None:
        if (init := cls.members.get("__init__")) is None or init.lineno is None or init.endlineno is None:
            return
        for name, member in list(cls.members.items()):
            is_set_there = member.lineno is not None and init.lineno < member.lineno <= init.endlineno
            if is_set_there and not member.docstring:
                cls.del_member(name)
