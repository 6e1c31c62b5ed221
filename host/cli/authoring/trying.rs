#[derive(clap::Args)]
pub struct Run {}
impl Run {
    pub fn run(self) -> anyhow::Result<()> {
        todo!()
    }
}
#[derive(clap::Args)]
pub struct Test {}
impl Test {
    pub fn run(self) -> anyhow::Result<()> {
        todo!()
    }
}
