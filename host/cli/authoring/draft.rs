#[derive(clap::Args)]
pub struct NewRelease {}
impl NewRelease {
    pub fn run(self) -> anyhow::Result<()> {
        todo!()
    }
}
pub fn init(_: &std::path::Path) -> anyhow::Result<()> {
    todo!()
}
