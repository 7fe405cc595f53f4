"""Agent Skills: folders of instructions, disclosed step by step."""

from skillsets._skill_folders.skill import SkillFolders

__all__ = ["SkillFolders"]
