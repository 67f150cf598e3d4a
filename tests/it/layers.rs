//! The structural rules of `docs/architecture.md`, checked against the source files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A module path without the leading `crate`, such as `["shop", "ledger"]`.
type ModulePath = Vec<String>;

/// The source of every module, without its unit tests.
struct SourceTree(BTreeMap<ModulePath, String>);

struct Import {
    target: ModulePath,
    is_public: bool,
}

/// Returns each path in the `use` tree `tree`, such as `a::b` and `a::c` for `a::{b, c}`.
fn flatten_use_tree(tree: &str) -> Vec<String> {
    let Some((prefix, rest)) = tree.split_once('{') else {
        return Vec::from_iter(tree.split_whitespace().next().map(String::from));
    };
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    };
    let branches = rest.trim_end().strip_suffix('}').unwrap().split(is_separator);
    branches.flat_map(flatten_use_tree).map(|path| format!("{}{path}", prefix.trim())).collect()
}

impl SourceTree {
    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut tree = Self(BTreeMap::new());
        tree.add_directory(&root.join("src"), &[]);
        tree.add_directory(&root.join("views"), &["views".into()]);
        tree
    }

    fn add_directory(&mut self, directory: &Path, parent: &[String]) {
        for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let mut module = parent.to_vec();
            module.extend((name != "mod" && name != "lib").then(|| name.into()));
            if path.is_dir() {
                self.add_directory(&path, &module);
            } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
                let source = std::fs::read_to_string(&path).unwrap();
                self.0.insert(module, source.split("#[cfg(test)]\nmod tests {").next().unwrap().into());
            }
        }
    }

    /// Resolves `path` as written in `module`. Returns `None` for another crate's path.
    fn resolve_path(&self, module: &[String], path: &str) -> Option<ModulePath> {
        let mut resolved = module.to_vec();
        for (index, segment) in path.split("::").enumerate() {
            match segment {
                "crate" => resolved.clear(),
                "super" => _ = resolved.pop(),
                "self" => {}
                name => {
                    resolved.push(name.into());
                    if index == 0 && !self.0.contains_key(&resolved) {
                        return None;
                    }
                }
            }
        }
        Some(resolved)
    }

    fn list_imports(&self, module: &[String]) -> Vec<Import> {
        let mut imports = Vec::new();
        for (keyword, is_public) in [("\nuse ", false), ("\npub use ", true), ("\npub(super) use ", true)] {
            let trees = self.0[module].split(keyword).skip(1).map(|rest| rest.split(';').next().unwrap());
            let targets = trees.flat_map(flatten_use_tree).filter_map(|path| self.resolve_path(module, &path));
            imports.extend(targets.map(|target| Import { target, is_public }));
        }
        imports
    }

    /// Returns the module whose file defines the item at `path`, following re-exports.
    fn find_definition(&self, path: &[String]) -> ModulePath {
        let length = (0..=path.len()).rfind(|length| self.0.contains_key(&path[..*length])).unwrap();
        let module = &path[..length];
        let is_export = |import: &Import| import.is_public && import.target.last() == path.get(length);
        match self.list_imports(module).into_iter().find(is_export) {
            Some(export) if export.target != path => self.find_definition(&export.target),
            _ => module.to_vec(),
        }
    }

    /// Returns the modules that `module` imports from, except itself and its ancestors.
    fn list_dependencies(&self, module: &[String]) -> BTreeSet<ModulePath> {
        let definitions = self.list_imports(module).into_iter().map(|import| self.find_definition(&import.target));
        definitions.filter(|definition| !module.starts_with(definition)).collect()
    }
}

#[test]
fn module_uses_only_modules_declared_after_it() {
    let tree = SourceTree::read();
    let declarations = tree.0[&Vec::new()].lines().map(|line| line.trim_start_matches("pub "));
    let layers: Vec<_> = declarations.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert!(layers.len() > 10);
    for (module, source) in tree.0.iter().filter(|(module, _)| !module.is_empty() && module[0] != "main") {
        let index = layers.iter().position(|layer| *layer == module[0]).unwrap();
        let mut forbidden = layers[..index].to_vec();
        forbidden.extend((module[0] == "native").then_some("attached"));
        let imports = tree.list_imports(module);
        for layer in forbidden {
            let is_imported = imports.iter().any(|import| import.target.first().is_some_and(|name| name == layer));
            assert!(!is_imported && !source.contains(&format!("crate::{layer}::")), "{module:?} uses {layer}");
        }
    }
}

#[test]
fn files_import_each_other_without_cycles() {
    let tree = SourceTree::read();
    let mut graph: BTreeMap<_, _> = tree.0.keys().map(|module| (module, tree.list_dependencies(module))).collect();
    assert!(graph.values().map(BTreeSet::len).sum::<usize>() > graph.len());
    // Only modules on a cycle keep both a dependency and a dependent.
    loop {
        let sources: BTreeSet<_> = graph.keys().map(|module| module.to_vec()).collect();
        let targets: BTreeSet<_> = graph.values().flatten().cloned().collect();
        graph.retain(|module, dependencies| targets.contains(*module) && !dependencies.is_disjoint(&sources));
        if graph.len() == sources.len() {
            break;
        }
    }
    assert!(graph.is_empty(), "import cycle among {:?}", graph.keys());
}

#[test]
fn shop_kind_is_read_only_where_a_shop_or_its_config_is_created() {
    let tree = SourceTree::read();
    let reads_kind = |source: &str| source.contains("ShopKind") || source.contains(".is_native()");
    let modules = tree.0.iter().filter(|(_, source)| reads_kind(source));
    let layers: BTreeSet<_> = modules.map(|(module, _)| module[0].as_str()).collect();
    // `init` and `demo` take the kind as an argument.
    assert_eq!(layers, BTreeSet::from(["app", "cli", "config", "demo"]));
}
