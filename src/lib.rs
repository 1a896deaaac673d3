mod model;
mod placement;
mod policy;
mod syntax;
mod text;
