"""The garbage collector skips what libraries make as a suite imports them, and nothing of the user's."""

SUITE = """
import gc, sys, weakref
from evaltui import Suite, checks

sys.path.append({libraries!r})
walked = []
gc.callbacks.append(lambda phase, info: walked.append(gc.get_count()[0]) if phase == "start" else None)

class Document:
    pass

document = Document()
document.itself, gone = document, weakref.ref(document)
del document
import large
facts = f"{{gone() is None}} {{len(large.parts)}} {{sum(walked) < 20_000}}"
suite = Suite(data=[dict(input="a")], target=lambda text: facts, gates=[checks.equals("True 20 True")])
"""


def test_a_librarys_objects_are_not_walked_and_the_users_garbage_is_freed(project):
    (libraries := project.outside / "site-packages").mkdir()
    names = [f"part{number}" for number in range(20)]
    for name in names:
        (libraries / f"{name}.py").write_text("made = [[] for _ in range(5000)]")
    (libraries / "large.py").write_text(f"import {', '.join(names)}\nparts = [{', '.join(names)}]")
    project.write("a_suite.py", SUITE.format(libraries=str(libraries)))
    finished = project.run()
    assert finished.code == 0, finished.text
