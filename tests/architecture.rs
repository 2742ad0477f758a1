//! Checks the imports in `src/`: they follow [`LAYERS`], sibling modules form no cycle, and only
//! the facade has an inherent `impl Post`. Test code is exempt.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMod, Type, UseTree};

/// The children of each layered module, from the top layer down. A child imports only from lower
/// layers: not from its own layer, and no item that the parent itself defines.
const LAYERS: &[(&[&str], &[&[&str]])] = &[
    // The binary and the library, as one tree.
    (
        &[],
        &[
            &["cli"],
            &["mcp", "harness", "relay", "ui", "exec"],
            &["output"],
            &["app"],
            &["internal"],
            &["post"],
            &["store"],
            &["format"],
            &["message"],
        ],
    ),
    (
        &["post"],
        &[
            &["import", "prune", "hook_session", "remote", "agent"],
            &["query"],
            &["reservation"],
            &["queue", "validate"],
            &["route"],
            &["finalize"],
            &["send"],
            &["task"],
            &["compact", "scan"],
            UNLISTED,
        ],
    ),
];

/// The layer of all children that no other layer names. They may import each other.
const UNLISTED: &[&str] = &["*"];

const FACADE_TYPE: &str = "Post";
const FACADE_FILE: &str = "src/post/mod.rs";

/// The segments of a path. A module is identified by its segments from the crate root.
type Segments = Vec<String>;

/// Returns the text of a file, given its path relative to the package.
type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// The names that a module defines or imports.
#[derive(Default)]
struct Scope {
    items: BTreeSet<String>,
    imports: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
}

/// A path as written in `file`, in a `use` tree or inline.
struct Reference {
    file: PathBuf,
    module: Segments,
    path: Segments,
}

/// A reference from inside the child `from` of `parent` to the child `to`, or to `parent` itself.
struct Dependency<'a> {
    reference: &'a Reference,
    parent: &'a [String],
    from: &'a str,
    to: Option<String>,
}

#[derive(Default)]
struct SourceTree {
    scopes: BTreeMap<Segments, Scope>,
    references: Vec<Reference>,
    facade_impl_files: BTreeSet<PathBuf>,
}

impl SourceTree {
    fn parse(read_file: ReadFile) -> Self {
        let mut tree = Self::default();
        for file in ["src/lib.rs", "src/main.rs"] {
            tree.parse_file(read_file, Path::new(file), Vec::new());
        }
        tree
    }

    fn parse_file(&mut self, read_file: ReadFile, file: &Path, module: Segments) {
        let text = read_file(file).unwrap_or_else(|| panic!("cannot read {}", file.display()));
        let syntax = syn::parse_file(&text)
            .unwrap_or_else(|error| panic!("cannot parse {}: {error}", file.display()));
        self.scopes.entry(module.clone()).or_default();
        Collector { tree: self, read_file, file, module }.visit_file(&syntax);
    }

    /// Returns the module that `path` leads to from `start`, or `None` for another crate.
    ///
    /// Follows the re-exports of `importer`'s ancestors only. A name that any other module
    /// re-exports is a dependency on that module.
    fn resolve(&self, importer: &[String], start: &[String], path: &[String]) -> Option<Segments> {
        let mut module = start.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&module[..], &path[index..=index]].concat();
            match name.as_str() {
                "crate" | "agentpost" if index == 0 => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.scopes.contains_key(&child) => module = child,
                _ if !importer.starts_with(&module) => break,
                _ => match self.find_import(&module, name) {
                    Some(import) => {
                        let expanded = [&import[..], &path[index + 1..]].concat();
                        return self.resolve(importer, &module, &expanded);
                    }
                    None if index == 0 => return None,
                    None => break,
                },
            }
        }
        Some(module)
    }

    /// Returns the path by which `module` imports `name`, explicitly or with a glob.
    fn find_import(&self, module: &[String], name: &str) -> Option<Segments> {
        let scope = &self.scopes[module];
        if let Some(path) = scope.imports.get(name) {
            return Some(path.clone());
        }
        // A glob cannot shadow an item, or supply the first segment of its own path.
        if scope.items.contains(name) || scope.globs.iter().any(|glob| glob[0] == name) {
            return None;
        }
        let provides_name = |glob: &&Segments| {
            self.resolve(module, module, glob).is_some_and(|source| {
                let source = &self.scopes[&source];
                source.items.contains(name) || source.imports.contains_key(name)
            })
        };
        let glob = scope.globs.iter().find(provides_name)?;
        Some([&glob[..], &[name.to_owned()]].concat())
    }

    /// Returns the first reference from each file to each module outside its own.
    fn collect_dependencies(&self) -> Vec<Dependency<'_>> {
        let mut seen = BTreeSet::new();
        self.references
            .iter()
            .filter_map(|reference| {
                let module = &reference.module;
                let target = self.resolve(module, module, &reference.path)?;
                let depth = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
                let (from, to) = (module.get(depth)?, target.get(depth).cloned());
                let is_new = seen.insert((&reference.file, &module[..=depth], to.clone()));
                is_new.then(|| Dependency { reference, parent: &module[..depth], from, to })
            })
            .collect()
    }
}

/// Adds the names and references of one file to a [`SourceTree`].
struct Collector<'a> {
    tree: &'a mut SourceTree,
    read_file: ReadFile<'a>,
    file: &'a Path,
    module: Segments,
}

impl Collector<'_> {
    fn scope(&mut self) -> &mut Scope {
        self.tree.scopes.entry(self.module.clone()).or_default()
    }

    fn add_reference(&mut self, path: Segments) {
        let (file, module) = (self.file.to_owned(), self.module.clone());
        self.tree.references.push(Reference { file, module, path });
    }

    /// A single identifier is a local name, or is covered by its `use`.
    fn add_inline_path(&mut self, path: Segments) {
        if path.len() > 1 {
            self.add_reference(path);
        }
    }

    fn add_use_tree(&mut self, mut path: Segments, tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            UseTree::Path(branch) => {
                path.push(branch.ident.to_string());
                return self.add_use_tree(path, &branch.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use_tree(path.clone(), tree));
            }
            UseTree::Glob(_) => {
                self.scope().globs.push(path.clone());
                return self.add_reference(path);
            }
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let alias = alias.unwrap_or_else(|| path[path.len() - 1].clone());
        // `use anyhow::anyhow` would otherwise expand forever.
        if alias != path[0] {
            self.scope().imports.insert(alias, path.clone());
        }
        self.add_reference(path);
    }

    fn add_module(&mut self, item: &ItemMod) {
        self.module.push(item.ident.to_string());
        if item.content.is_some() {
            self.scope();
            visit::visit_item_mod(self, item);
        } else {
            for file in self.find_module_files(item) {
                self.tree.parse_file(self.read_file, &file, self.module.clone());
            }
        }
        self.module.pop();
    }

    /// A module has several files if `cfg_attr` selects its `path` by platform.
    fn find_module_files(&self, item: &ItemMod) -> Vec<PathBuf> {
        let paths = item.attrs.iter().filter_map(|attribute| {
            let arguments = format_arguments(attribute, "cfg_attr")?;
            Some(self.file.with_file_name(arguments.split_once("path=")?.1.trim_matches('"')))
        });
        let mut files: Vec<_> = paths.collect();
        if files.is_empty() {
            let directory = Path::new("src").join(self.module.join("/"));
            let file = directory.with_extension("rs");
            let exists = (self.read_file)(&file).is_some();
            files.push(if exists { file } else { directory.join("mod.rs") });
        }
        files
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Mod(item) => (&item.attrs, Some(&item.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if is_test_only(attributes) {
            return;
        }
        self.scope().items.extend(name.map(ToString::to_string));
        match item {
            Item::Mod(item) => self.add_module(item),
            Item::Use(item) => self.add_use_tree(Vec::new(), &item.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if let (None, Type::Path(self_type)) = (&item.trait_, &*item.self_ty)
            && self_type.path.segments.last().is_some_and(|last| last.ident == FACADE_TYPE)
        {
            self.tree.facade_impl_files.insert(self.file.to_owned());
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_test_only(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_inline_path(path.segments.iter().map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// Finds paths in the arguments of macros and attributes, which `syn` does not parse.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let (mut path, mut colon_count) = (Vec::new(), 0);
        for token in tokens.clone() {
            if matches!(&token, TokenTree::Punct(punct) if punct.as_char() == ':') {
                colon_count += 1;
                continue;
            }
            if colon_count != 2 {
                self.add_inline_path(std::mem::take(&mut path));
            }
            colon_count = 0;
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                _ => {}
            }
        }
        self.add_inline_path(path);
    }

    /// `pub(in path)` is not an import.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// Returns the arguments of `#[name(..)]` without whitespace.
fn format_arguments(attribute: &Attribute, name: &str) -> Option<String> {
    let list = attribute.meta.require_list().ok().filter(|list| list.path.is_ident(name))?;
    Some(list.tokens.to_string().replace(' ', ""))
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes.iter().filter_map(|item| format_arguments(item, "cfg"));
    conditions.any(|condition| condition == "test" || condition.starts_with("all(test,"))
}

/// Returns how `dependency` violates [`LAYERS`], if it does.
fn check_layers(Dependency { parent, from, to, .. }: &Dependency) -> Option<String> {
    let (_, layers) = LAYERS.iter().find(|(module, _)| module == parent)?;
    let Some(to) = to else {
        return Some(format!("`{from}` imports from its parent module"));
    };
    let find_layer = |name| {
        layers.iter().position(|layer| layer.contains(&name) || *layer == UNLISTED).ok_or(name)
    };
    match (find_layer(from), find_layer(to)) {
        (Err(name), _) | (_, Err(name)) => Some(format!("`{name}` is missing from LAYERS")),
        (Ok(source), Ok(target)) if target < source => {
            Some(format!("`{to}` is in a higher layer than `{from}`"))
        }
        (Ok(source), Ok(target)) if target == source && layers[source] != UNLISTED => {
            Some(format!("`{to}` is in the same layer as `{from}`"))
        }
        _ => None,
    }
}

/// Returns the shortest cycle among siblings that includes `dependency`, if there is one.
fn find_cycle(dependency: &Dependency, dependencies: &[Dependency]) -> Option<String> {
    let mut visited = BTreeSet::new();
    let mut queue = VecDeque::from([vec![dependency.from, dependency.to.as_deref()?]]);
    while let Some(path) = queue.pop_front() {
        let last = path[path.len() - 1];
        if last == dependency.from {
            return Some(format!("cycle {}", path.join(" -> ")));
        }
        let successors = dependencies
            .iter()
            .filter(|next| next.parent == dependency.parent && next.from == last)
            .filter_map(|next| next.to.as_deref())
            .filter(|next| visited.insert(*next));
        queue.extend(successors.map(|next| [&path[..], &[next]].concat()));
    }
    None
}

/// Returns a sorted `FILE: ...` line for each violation.
fn find_violations(read_file: ReadFile) -> Vec<String> {
    let tree = SourceTree::parse(read_file);
    let (mut violations, mut allowed) = (Vec::new(), Vec::new());
    let mut report = |Reference { file, path, .. }: &Reference, reason: String| {
        violations.push(format!("{}: {}: {reason}", file.display(), path.join("::")));
    };
    // An import that violates the layers is reported once, and not again for each cycle it closes.
    for dependency in tree.collect_dependencies() {
        match check_layers(&dependency) {
            Some(reason) => report(dependency.reference, reason),
            None => allowed.push(dependency),
        }
    }
    for dependency in &allowed {
        if let Some(cycle) = find_cycle(dependency, &allowed) {
            report(dependency.reference, cycle);
        }
    }
    for file in tree.facade_impl_files.iter().filter(|file| *file != Path::new(FACADE_FILE)) {
        violations.push(format!("{}: impl {FACADE_TYPE} outside {FACADE_FILE}", file.display()));
    }
    violations.sort();
    violations
}

#[test]
fn source_tree_has_no_violations() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let violations = find_violations(&|file| fs::read_to_string(package.join(file)).ok());
    assert!(violations.is_empty(), "{} violations:\n{}", violations.len(), violations.join("\n"));
}

/// Checks in-memory `files`, named relative to `src/`. Any other file that a module needs is empty.
#[track_caller]
fn assert_violations(files: &[(&str, &str)], expected: &[&str]) {
    let crate_roots = [
        ("lib.rs", "pub mod format; pub mod post; pub mod store;"),
        ("main.rs", "mod app; mod cli; mod mcp; mod ui;"),
    ];
    let read_file = |path: &Path| {
        let mut files = files.iter().chain(&crate_roots);
        let file = files.find(|(name, _)| Path::new("src").join(name) == path);
        file.map(|(_, text)| text.to_string()).or(path.ends_with("mod.rs").then(String::new))
    };
    assert_eq!(find_violations(&read_file), expected);
}

#[test]
fn downward_and_external_imports_are_allowed() {
    let cli = "use crate::{app::Context, mcp}; use agentpost::store::Root; use anyhow::anyhow;";
    let store = "use std::fmt::{self, *}; use rayon::prelude::*; fn f() { format::read(); }";
    assert_violations(&[("cli.rs", cli), ("store.rs", store)], &[]);
}

#[test]
fn upward_import_is_reported() {
    assert_violations(
        &[("store.rs", "use crate::{format::Reader, post::{Post as Facade}};")],
        &["src/store.rs: crate::post::Post: `post` is in a higher layer than `store`"],
    );
}

#[test]
fn sideways_import_is_reported() {
    assert_violations(
        &[("mcp.rs", "use super::ui::*;")],
        &["src/mcp.rs: super::ui: `ui` is in the same layer as `mcp`"],
    );
}

#[test]
fn inline_paths_are_reported() {
    for (source, path) in [
        ("fn f() { crate::post::run(); }", "crate::post::run"),
        ("fn f(_: Vec<super::post::Post>) {}", "super::post::Post"),
        ("fn f() { g!(S { a: agentpost::post::X }); }", "agentpost::post::X"),
    ] {
        let expected = format!("src/store.rs: {path}: `post` is in a higher layer than `store`");
        assert_violations(&[("store.rs", source)], &[&expected]);
    }
}

#[test]
fn reexport_does_not_hide_upward_import() {
    assert_violations(
        &[("cli.rs", "pub use crate::app::Context;"), ("ui.rs", "use crate::cli::Context;")],
        &["src/ui.rs: crate::cli::Context: `cli` is in a higher layer than `ui`"],
    );
}

#[test]
fn module_missing_from_layers_is_reported() {
    assert_violations(
        &[("main.rs", "mod util;"), ("util.rs", "use agentpost::post::Post;")],
        &["src/util.rs: agentpost::post::Post: `util` is missing from LAYERS"],
    );
}

#[test]
fn test_code_comments_strings_and_visibility_are_ignored() {
    let source = r#"
        #[cfg(test)] mod tests;
        #[cfg(all(test, unix))] mod unix_tests { use crate::post::Post; impl Post {} }
        impl Root { #[cfg(test)] fn f(_: crate::post::Post) {} }
        /// See [`crate::post::Post`].
        pub(in crate::post) fn f() { println!("crate::post::Post"); }
    "#;
    assert_violations(&[("store.rs", source), ("store/tests.rs", "use crate::post::Post;")], &[]);
}

#[test]
fn platform_specific_files_are_checked() {
    let declaration = r#"
        #[cfg_attr(unix, path = "unix.rs")]
        #[cfg_attr(not(unix), path = "portable.rs")]
        mod platform;
    "#;
    let portable = ("store/portable.rs", "use crate::post::Post;");
    assert_violations(
        &[("store/mod.rs", declaration), ("store/unix.rs", ""), portable],
        &["src/store/portable.rs: crate::post::Post: `post` is in a higher layer than `store`"],
    );
}

#[test]
fn post_layers_apply_through_reexports() {
    let facade = "mod error; mod filter; mod queue; mod send;
        pub use error::Error; pub use queue::Inbox; pub struct Post;";
    assert_violations(
        &[
            ("post/mod.rs", facade),
            ("post/error.rs", "use super::Post;"),
            ("post/filter.rs", "use super::Error;"),
            ("post/send.rs", "use super::{Error, Inbox};"),
        ],
        &[
            "src/post/error.rs: super::Post: `error` imports from its parent module",
            "src/post/send.rs: super::Inbox: `queue` is in a higher layer than `send`",
        ],
    );
}

#[test]
fn cycle_is_reported_through_reexports_and_nested_modules() {
    assert_violations(
        &[
            ("store/mod.rs", "mod a; mod b; mod c; mod d; pub use a::A as Alias; pub use b::*;"),
            ("store/a.rs", "use super::B;"),
            ("store/b.rs", "pub struct B(super::c::C);"),
            ("store/c/mod.rs", "mod inner;"),
            ("store/c/inner.rs", "use crate::store; fn f(_: store::Alias) {}"),
            ("store/d.rs", "use super::B;"),
        ],
        &[
            "src/store/a.rs: super::B: cycle a -> b -> c -> a",
            "src/store/b.rs: super::c::C: cycle b -> c -> a -> b",
            "src/store/c/inner.rs: store::Alias: cycle c -> a -> b -> c",
        ],
    );
}

#[test]
fn cycle_among_unlisted_modules_is_reported() {
    assert_violations(
        &[("post/mod.rs", "mod a { use super::b::B; } mod b { use super::a::A; }")],
        &[
            "src/post/mod.rs: super::a::A: cycle b -> a -> b",
            "src/post/mod.rs: super::b::B: cycle a -> b -> a",
        ],
    );
}

#[test]
fn inherent_impl_outside_facade_is_reported() {
    assert_violations(
        &[
            ("post/mod.rs", "pub struct Post; impl Post {}"),
            ("cli.rs", "impl agentpost::post::Post {}"),
            ("ui.rs", "impl Widget for agentpost::post::Post {}"),
        ],
        &["src/cli.rs: impl Post outside src/post/mod.rs"],
    );
}
