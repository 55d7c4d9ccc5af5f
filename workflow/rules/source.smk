# In a checkout, run the code beside the Snakefile, even if another copy is the one installed.
import os
import sys

# As a module, the workflow has the directory of another Snakefile for its `basedir`.
WORKFLOW_ROOT = os.path.abspath(os.path.join(os.path.dirname(workflow.snakefile), "..", ".."))
SOURCE_DIRECTORY = os.path.join(WORKFLOW_ROOT, "src")
if os.path.isdir(os.path.join(SOURCE_DIRECTORY, "trigdesign")):
    sys.path.insert(0, SOURCE_DIRECTORY)
    PYTHON_PATH_ENTRIES = filter(None, [SOURCE_DIRECTORY, os.getenv("PYTHONPATH")])
    os.environ.update(PYTHONPATH=os.pathsep.join(PYTHON_PATH_ENTRIES))

    # Snakemake has already imported the installed copy, through the logger plugin. If that is
    # another one, this process would check manifests against code that the jobs do not run.
    PACKAGE_INIT_FILE = os.path.join(SOURCE_DIRECTORY, "trigdesign", "__init__.py")
    LOADED_INIT_FILE = getattr(sys.modules.get("trigdesign"), "__file__", PACKAGE_INIT_FILE)
    if not os.path.samefile(LOADED_INIT_FILE, PACKAGE_INIT_FILE):
        for module_name in list(sys.modules):
            if module_name.partition(".")[0] == "trigdesign":
                del sys.modules[module_name]
