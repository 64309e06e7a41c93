"""The pin forms. Where two find the same text, the earlier one has it."""

from bot.pins.forms import (
    bazel,
    cmake,
    conda,
    constant,
    deps_list,
    download,
    git_command,
    lock,
    pattern,
    requirement,
    submodule,
    toml_table,
    vcpkg,
    whole_file,
    yaml_source,
)

FORMS = (
    submodule.FORM,
    lock.FORM,
    deps_list.FORM,
    vcpkg.FORM,
    cmake.FORM,
    bazel.FORM,
    yaml_source.FORM,
    toml_table.FORM,
    download.FORM,
    git_command.FORM,
    conda.FORM,
    requirement.FORM,
    whole_file.FORM,
    pattern.FORM,
    constant.FORM,
)
