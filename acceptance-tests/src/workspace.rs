//! A folder with a configuration and its state.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::job::Command;
use crate::scenario::{Nodes, Tool};
use crate::session::{Session, repository};

const PREAMBLE: &str = r#"terraform {
  required_providers {
    rke2 = { source = "terraform.local/rke2-azure/rke2" }
  }
}

variable "resource_group_name" { type = string }
variable "subnet_id" { type = string }
"#;

/// What a scenario works with: files, Terraform's commands, the sandbox's commands, and any other program.
pub struct Workspace<'a> {
    pub(crate) session: &'a Session,
    folder: PathBuf,
    tool: Tool,
}

impl<'a> Workspace<'a> {
    pub(crate) fn new(session: &'a Session, tool: Tool) -> Self {
        Self::at(session, session.add_workspace(tool), tool)
    }

    pub(crate) fn at(session: &'a Session, folder: PathBuf, tool: Tool) -> Self {
        Self { session, folder, tool }
    }

    /// An empty workspace on the same Azure, as a colleague would have.
    pub fn another(&self, tool: Tool) -> Self {
        Self::new(self.session, tool)
    }

    pub fn tool(&self) -> Tool {
        self.tool
    }

    pub fn nodes(&self) -> Nodes {
        self.session.nodes
    }

    pub fn is_live(&self) -> bool {
        self.nodes() == Nodes::Live
    }

    /// The absolute path of a file in the workspace.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// Makes `main.tf` of `body`, our provider's address, and the variables `resource_group_name` and `subnet_id`.
    pub fn configure(&self, body: impl ToString) {
        self.write("main.tf", format!("{PREAMBLE}\n{}", body.to_string()));
    }

    /// Copies a folder of `examples/`.
    pub fn example(&self, name: &str) {
        copy_tree(&repository().join("examples").join(name), &self.folder);
    }

    /// Replaces a text that occurs exactly once in `main.tf`.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.read("main.tf");
        assert_eq!(text.matches(old).count(), 1, "{old:?} should occur once in:\n{text}");
        self.write("main.tf", text.replace(old, new));
    }

    /// Sets an input variable for all later commands.
    pub fn var(&self, name: &str, value: impl Into<Value>) {
        self.write(&format!("{name}.auto.tfvars.json"), serde_json::json!({ name: value.into() }).to_string());
    }

    /// A variable of the environment in which commands run, such as `TF_VAR_subnet_id`.
    #[track_caller]
    pub fn env(&self, name: &str) -> String {
        self.command("printenv").args(&[name]).run().success().stdout.trim_end().to_owned()
    }

    /// Any program, to be run in this folder.
    pub fn command(&self, program: &str) -> Command<'a> {
        Command::new(self.session, &self.folder, program)
    }

    /// The provider's own command line.
    pub fn provider(&self, arguments: &[&str]) -> Command<'a> {
        self.command("terraform-provider-rke2").args(arguments)
    }
}

/// Leaves out what a user's own run of Terraform left in the folder.
fn copy_tree(source: &Path, target: &Path) {
    fs::create_dir_all(target).unwrap();
    for entry in fs::read_dir(source).unwrap_or_else(|error| panic!("{}: {error}", source.display())) {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if name.starts_with('.') || name.contains(".tfstate") {
            continue;
        }
        if path.is_dir() {
            copy_tree(&path, &target.join(&*name));
        } else {
            fs::copy(&path, target.join(&*name)).unwrap();
        }
    }
}
